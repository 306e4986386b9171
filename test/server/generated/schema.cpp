// The columns, constraints and indexes of a generated table.
#include "fixtures/tables.hpp"
#include "fixtures/text.hpp"
#include "generated/load_case.hpp"

namespace generator {
namespace {

using Feature = void (*)(Random&, Case&);

void add_constant_defaults(Random&, Case& test) {
    test.columns.push_back({.name = "label", .definition = "text DEFAULT 'none'", .supplied = false});
    test.columns.push_back({.name = "omitted", .definition = "smallint", .supplied = false});
}

// The two defaults are equal expressions, which the planner would like to evaluate only once.
void add_volatile_defaults(Random&, Case& test) {
    for (const char* name : {"token", "other_token"}) {
        test.columns.push_back(
            {.name = name, .definition = "uuid DEFAULT gen_random_uuid()", .supplied = false, .repeatable = false});
    }
    test.observations.push_back("SELECT count(DISTINCT value) FROM t, unnest(ARRAY[token, other_token]) value");
}

void add_generated_columns(Random&, Case& test) {
    test.columns.push_back(
        {.name = "cents", .definition = "int GENERATED ALWAYS AS (amount * 100) STORED", .supplied = false});
    test.columns.push_back(
        {.name = "shout", .definition = "text GENERATED ALWAYS AS (note || '!') STORED", .supplied = false});
}

void add_domain_column(Random&, Case& test) {
    test.setup.push_back("CREATE DOMAIN positive AS int NOT NULL DEFAULT 1 CHECK (VALUE > 0)");
    test.columns.push_back({.name = "quantity", .definition = "positive", .supplied = false});
}

void add_numbered_column(Random& random, Case& test) {
    test.setup.push_back(compose("CREATE SEQUENCE numbers {}", random.pick({"", "CACHE 50", "INCREMENT -7"})));
    test.columns.push_back({.name = "number", .definition = "bigint DEFAULT nextval('numbers')", .supplied = false});
}

void add_session_defaults(Random& random, Case& test) {
    for (const char* name : {"stamp", "other_stamp"}) {
        test.columns.push_back(
            {.name = name, .definition = "text DEFAULT " + test.surroundings.session_value(random), .supplied = false});
    }
}

const std::pair<int, Feature> optional_columns[] = {
    {40, add_constant_defaults}, {25, add_volatile_defaults}, {35, add_generated_columns},
    {10, add_domain_column},     {20, add_numbered_column},   {40, add_session_defaults},
};

void add_no_key(Random&, Case&) {}

void add_key_to_each_leaf(Random&, Case& test) {
    for (const std::string& leaf : test.leaves)
        test.setup.push_back(compose("ALTER TABLE {} ADD PRIMARY KEY (id)", leaf));
}

void add_key_to_the_root(Random& random, Case& test) {
    if (test.has_expression_keys)
        add_key_to_each_leaf(random, test);
    else
        test.setup.push_back("ALTER TABLE t ADD UNIQUE NULLS NOT DISTINCT (id, a, b, c, d)");
}

void add_exclusion_to_each_leaf(Random&, Case& test) {
    if (test.is_large()) return;
    for (const std::string& leaf : test.leaves)
        test.setup.push_back(
            compose("ALTER TABLE {} ADD EXCLUDE USING gist ({} WITH &&)", leaf, index_kind("gist").key));
}

void add_deferrable_key_to_each_leaf(Random&, Case& test) {
    test.has_deferrable_key = true;
    for (const std::string& leaf : test.leaves)
        test.setup.push_back(compose("ALTER TABLE {} ADD UNIQUE (id) DEFERRABLE", leaf));
}

// A table gets only one of these, because a duplicate would break two in either order.
const Feature keys[] = {
    add_no_key,          add_key_to_each_leaf,       add_key_to_each_leaf,           add_key_to_the_root,
    add_key_to_the_root, add_exclusion_to_each_leaf, add_deferrable_key_to_each_leaf};

void add_indexes(Random& random, Case& test) {
    const auto root_or_one_leaf = [&] { return random.percent(60) ? "t" : random.pick(test.leaves); };
    for (const char* key : {"(c, id DESC)", "(md5(note))", "(amount) INCLUDE (code) WHERE b < 6"}) {
        if (random.percent(20)) test.setup.push_back(compose("CREATE INDEX ON {} {}", root_or_one_leaf(), key));
    }
    for (const IndexKind& kind : index_kinds()) {
        if (test.is_large() || !random.percent(test.surroundings.forced ? 20 : 10)) continue;
        std::string index = kind.create_on(root_or_one_leaf());
        if (kind.method == "gin" && random.percent(50)) index += " WITH (fastupdate = off)";
        test.setup.push_back(index);
    }
}

}  // namespace

void add_columns(Random& random, Case& test) {
    test.columns = {
        {"id", "bigint NOT NULL"},      {"a", "int"},           {"b", "int"},    {"c", "text"}, {"d", "date"},
        {"amount", "numeric NOT NULL"}, {"code", "varchar(8)"}, {"note", "text"}};
    for (const auto& [chance, feature] : optional_columns) {
        if (random.percent(chance)) feature(random, test);
    }
    random.shuffle(test.columns);
}

void add_constraints_and_indexes(Random& random, Case& test) {
    if (random.percent(50)) test.setup.push_back("ALTER TABLE t ALTER note SET STORAGE EXTERNAL");
    if (random.percent(70)) test.setup.push_back("ALTER TABLE t ADD CHECK (amount >= 0)");
    random.pick(keys)(random, test);
    add_indexes(random, test);
}

}  // namespace generator
