// The partition tree of a generated table. Every row of the generated data has a leaf to go to.
#include "fixtures/text.hpp"
#include "generated/load_case.hpp"

namespace generator {
namespace {

// Each key takes twelve values, and `literal` spells the nth of them in ascending order.
constexpr int key_values = 12;

struct Key {
    std::string expression;
    std::string (*literal)(int nth);
};

std::string number(int nth) { return std::to_string(nth); }

std::string word(int nth) { return compose("'word {}'", static_cast<char>('a' + nth)); }

std::string month(int nth) { return compose("'2026-{}-01'", nth + 1); }

const Key partition_keys[] = {
    {"a", number},      {"a", number}, {"b", number}, {"c", word}, {"d", month}, {"((a + b) % 12)", number},
    {"lower(c)", word},
};

struct Partitioning {
    std::string clause;
    std::vector<std::string> bounds;
};

// Gives the rows of one bound, and those with NULL keys if no bound takes them, to a default partition.
void replace_one_bound_with_default(Random& random, Partitioning& partitioning) {
    random.shuffle(partitioning.bounds);
    partitioning.bounds.back() = "DEFAULT";
}

Partitioning by_list(Random& random, const Case&, const Key& key) {
    std::vector<std::string> values = {"NULL"};
    for (int nth = 0; nth < key_values; ++nth) values.push_back(key.literal(nth));
    random.shuffle(values);

    std::vector<std::vector<std::string>> groups(static_cast<std::size_t>(random.between(2, 4)));
    for (std::size_t i = 0; i < values.size(); ++i) groups[i % groups.size()].push_back(values[i]);
    Partitioning partitioning{compose("LIST ({})", key.expression), {}};
    for (const auto& group : groups) partitioning.bounds.push_back(compose("FOR VALUES IN ({})", join(group)));
    if (random.percent(40)) replace_one_bound_with_default(random, partitioning);
    return partitioning;
}

Partitioning by_range(Random& random, const Case& test, const Key& key) {
    const bool two_columns = key.expression != "b" && random.percent(30);
    Partitioning partitioning{compose("RANGE ({}{})", key.expression, two_columns ? ", b" : ""), {}};

    std::vector<std::string> edges = {two_columns ? "MINVALUE, MINVALUE" : "MINVALUE"};
    for (int nth = random.between(1, 5); nth < key_values; nth += random.between(3, 8))
        edges.push_back(key.literal(nth) + (two_columns ? ", " + number(random.between(0, key_values - 1)) : ""));
    edges.push_back(two_columns ? "MAXVALUE, MAXVALUE" : "MAXVALUE");
    for (std::size_t i = 1; i < edges.size(); ++i)
        partitioning.bounds.push_back(compose("FOR VALUES FROM ({}) TO ({})", edges[i - 1], edges[i]));
    if (test.has_null_keys || random.percent(30)) replace_one_bound_with_default(random, partitioning);
    return partitioning;
}

Partitioning by_hash(Random& random, const Case&, const Key& key) {
    Partitioning partitioning{compose("HASH ({}{})", key.expression, random.percent(30) ? ", id" : ""), {}};
    const auto add = [&](int modulus, int remainder) {
        partitioning.bounds.push_back(compose("FOR VALUES WITH (MODULUS {}, REMAINDER {})", modulus, remainder));
    };
    const int modulus = random.between(1, 3);
    for (int remainder = 1; remainder < modulus; ++remainder) add(modulus, remainder);
    // Remainder 0 is split in two, as it is when a table grows.
    add(2 * modulus, 0);
    add(2 * modulus, modulus);
    return partitioning;
}

// Creates a table that stands alone, with its columns in the given order and perhaps a dropped one among them.
void create_alone(Random& random, Case& test, const std::string& head, const std::string& name,
                  const std::vector<Column>& columns, const std::string& tail) {
    std::vector<std::string> definitions;
    for (const Column& column : columns) definitions.push_back(column.name + " " + column.definition);
    const bool has_dropped_column = random.percent(50);
    if (has_dropped_column)
        definitions.insert(definitions.begin() + random.between(0, static_cast<int>(columns.size())), "dropped text");
    test.setup.push_back(compose("{} {} ({}){}", head, name, join(definitions), tail));
    if (has_dropped_column) test.setup.push_back(compose("ALTER TABLE {} DROP dropped", name));
}

void add_table(Random& random, Case& test, const std::string& name, const std::string& parent, const std::string& bound,
               int level) {
    constexpr int chance_of_partitions[] = {88, 25, 15, 0};
    Partitioning partitioning;
    if (random.percent(chance_of_partitions[level])) {
        const Key key = random.pick(partition_keys);
        test.has_expression_keys |= contains(key.expression, "(");
        partitioning = random.pick({by_list, by_range, by_hash})(random, test, key);
    }
    const bool leaf = partitioning.bounds.empty();
    (leaf ? test.leaves : test.parents).push_back(name);

    const std::string head = leaf && random.percent(15) ? "CREATE UNLOGGED TABLE" : "CREATE TABLE";
    const std::string tail = leaf ? "" : " PARTITION BY " + partitioning.clause;
    if (parent.empty()) {
        create_alone(random, test, head, name, test.columns, tail);
    } else if (random.percent(30)) {
        std::vector<Column> reordered = test.columns;
        random.shuffle(reordered);
        create_alone(random, test, head, name, reordered, tail);
        test.setup.push_back(compose("ALTER TABLE {} ATTACH PARTITION {} {}", parent, name, bound));
    } else {
        test.setup.push_back(compose("{} {} PARTITION OF {} {}{}", head, name, parent, bound, tail));
    }

    for (std::size_t i = 0; i < partitioning.bounds.size(); ++i)
        add_table(random, test, compose("{}_{}", name, i), name, partitioning.bounds[i], level + 1);
}

}  // namespace

void add_tables(Random& random, Case& test) {
    if (random.percent(20)) {
        test.setup.insert(test.setup.begin(), test.surroundings.begin());
        test.in_transaction = true;
    }
    test.has_null_keys = random.percent(40);
    add_table(random, test, "t", "", "", 0);

    test.target = "t";
    if (random.percent(10))
        test.target = random.pick(test.leaves);
    else if (test.parents.size() > 1 && random.percent(35))
        test.target = random.pick(test.parents);
}

}  // namespace generator
