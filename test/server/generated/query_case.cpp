// The tables of generated queries, and what goes into the holes of a shape.
#include "generated/query_case.hpp"

#include "fixtures/text.hpp"

namespace generator {
namespace {

constexpr int key_count = 8;

// Leaves of uneven size, some of them indexed, some not to be scanned in parallel, and one partitioned again.
std::string partitioned_table(const std::string& name, int ids, Random& random) {
    std::string sql = compose("CREATE TABLE {} (id int, k int, v int, note text) PARTITION BY LIST (k);", name);
    std::vector<std::string> leaves;
    const auto add_leaf = [&](const std::string& parent, const std::string& bound) {
        leaves.push_back(compose("{}_{}", name, leaves.size()));
        sql += compose("CREATE TABLE {} PARTITION OF {} FOR VALUES {};", leaves.back(), parent, bound);
    };
    for (int k = 1; k < key_count; ++k) add_leaf(name, compose("IN ({})", k));
    sql += compose("CREATE TABLE {}_inner PARTITION OF {} FOR VALUES IN (0) PARTITION BY HASH (id);", name, name);
    for (const int remainder : {0, 1}) add_leaf(name + "_inner", compose("WITH (MODULUS 2, REMAINDER {})", remainder));
    for (const std::string& leaf : leaves) {
        if (random.percent(33))
            sql += compose("ALTER TABLE {} SET (parallel_workers = {});", leaf, random.between(0, 1));
        if (random.percent(33)) sql += compose("CREATE INDEX ON {} (id);", leaf);
    }
    return sql +
           compose(
               "INSERT INTO {} SELECT id, least(id % 11, id % {}), nullif((random() * {})::int, 0), md5(id::text) "
               "FROM generate_series(1, {}) id WHERE random() < 0.8;",
               name, key_count, ids / 130, ids);
}

// Each gives the number in its hole. The last two pass it by reference.
const char* const subqueries[] = {
    "(SELECT zero + {} FROM one)",
    "(SELECT count(*)::int + {} FROM b WHERE b.note = '')",
    "(SELECT digit || {} FROM one)::int",
    "(SELECT max(zero + {}::numeric) FROM one)::int",
};

class Filler {
public:
    // Few plans are parallel around a reference to an outer query, so most queries do without.
    Filler(Random& random, Holes holes)
        : random_(random), varies_(holes == Holes::Varied), has_outer_query_(varies_ && random.percent(20)) {}

    std::string expression_for(int value) {
        if (!varies_ || random_.percent(15)) return std::to_string(value);
        if (has_outer_query_ && random_.percent(60)) return outer_reference(value);
        if (random_.percent(30)) return parameter(value);
        return compose(random_.pick(subqueries), value);
    }

    Query finish(std::string text) const {
        if (!first_row_.empty()) {
            text = compose("SELECT q.* FROM (VALUES ({}), ({})) outer_row, LATERAL (SELECT * FROM ({}) q OFFSET 0) q",
                           join(first_row_), join(second_row_), text);
        }
        if (arguments_.empty()) return {.preparation = "", .statement = text};
        return {.preparation = compose("SET plan_cache_mode = force_generic_plan; PREPARE query ({}) AS {};",
                                       join(Statements(arguments_.size(), "int")), text),
                .statement = compose("EXECUTE query ({})", join(arguments_))};
    }

private:
    std::string parameter(int value) {
        arguments_.push_back(std::to_string(value));
        return compose("${}", arguments_.size());
    }

    // The second value is the lower, because on a rescan the server's workers keep the first LIMIT.
    std::string outer_reference(int value) {
        first_row_.push_back(std::to_string(value));
        second_row_.push_back(std::to_string(value / 2));
        return compose("outer_row.column{}", first_row_.size());
    }

    Random& random_;
    bool varies_;
    bool has_outer_query_;
    std::vector<std::string> arguments_;
    std::vector<std::string> first_row_;
    std::vector<std::string> second_row_;
};

}  // namespace

std::string create_tables(const TableSet& set, Random& random) {
    std::string sql = compose(
        "DROP SCHEMA IF EXISTS {} CASCADE; CREATE SCHEMA {}; SET search_path = {}; SELECT setseed({} / 1000.0);",
        set.schema, set.schema, set.schema, random.between(0, 999));
    sql += partitioned_table("a", set.ids, random);
    sql += partitioned_table("b", set.ids, random);
    sql +=
        "CREATE TABLE parent AS SELECT id, v FROM b WHERE k < 3;"
        "CREATE TABLE child AS SELECT note, v, id FROM a; ALTER TABLE child INHERIT parent;"
        "CREATE TABLE childless () INHERITS (parent); ANALYZE a, b, parent, child, childless;";
    sql += compose(
        "UPDATE pg_class SET reltuples = reltuples * {} WHERE relnamespace = '{}'::regnamespace AND reltuples > 0;",
        set.overestimate, set.schema);
    return sql + "CREATE TABLE one AS SELECT 0 AS zero, text '0' AS digit; ANALYZE one";
}

Query fill_in(const Shape& shape, const TableSet& set, Holes holes, Random& random) {
    Filler filler(random, holes);
    std::string text = shape.query;
    for (const auto& [hole, limit] : {std::pair<std::string, int>{"$k", key_count}, {"$id", set.ids}, {"$n", 20}}) {
        for (std::size_t at = text.find(hole); at != std::string::npos; at = text.find(hole))
            text.replace(at, hole.size(), filler.expression_for(random.between(0, limit - 1)));
    }
    return filler.finish(text);
}

}  // namespace generator
