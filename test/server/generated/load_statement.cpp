// The statement of a generated load, where it runs, and the transaction around it.
#include "fixtures/text.hpp"
#include "generated/load_case.hpp"

namespace generator {
namespace {

// A query that gives rows like those of the table `source`, and what it needs first.
struct Source {
    const char* query;
    const char* setup = nullptr;
};

const Source sources[] = {
    {"TABLE source"},
    {"TABLE source"},
    {"TABLE source"},
    {"SELECT source.* FROM source JOIN digits ON digit = id % 10",
     "CREATE TABLE digits AS SELECT generate_series(0, 8) AS digit; ANALYZE digits"},
    {"SELECT l.* FROM source l LEFT JOIN source r ON r.id = l.id + 1 WHERE r.a IS DISTINCT FROM 3"},
    {"SELECT * FROM source WHERE id >= (SELECT avg(id) / 4 FROM source)"},
    {"SELECT * FROM source WHERE id % 10 NOT IN (SELECT generate_series(4, 5))"},
    {"SELECT * FROM source WHERE (SELECT count(*) FROM generate_series(1, id % 3)) < 2"},
    {"SELECT * FROM source WHERE id % 2 = 0 UNION ALL SELECT * FROM source WHERE id % 2 = 1"},
    {"SELECT id, a, b, c, d, sum(amount) AS amount, max(code) AS code, max(note) AS note, min(divisor) AS divisor "
     "FROM source GROUP BY id, a, b, c, d"},
    {"SELECT * FROM source ORDER BY a, id"},
    {"SELECT * FROM source ORDER BY id DESC LIMIT 1500"},
    {"SELECT * FROM (SELECT *, rank() OVER (PARTITION BY a ORDER BY id) FROM source) ranked WHERE rank % 7 <> 0"},
    {"WITH kept AS MATERIALIZED (TABLE source) TABLE kept"},
    {"SELECT source.* FROM (VALUES (0), (1), (3)) wanted (remainder) JOIN source ON id % 4 = remainder"},
    {"SELECT * FROM source_rows()",
     "CREATE FUNCTION source_rows() RETURNS SETOF source STABLE PARALLEL RESTRICTED LANGUAGE plpgsql AS "
     "$$BEGIN RETURN QUERY TABLE source ORDER BY id, code; END$$"},
};

// Each has a sub-query that would fail, and that no row needs.
const char* const sources_with_idle_subqueries[] = {
    "SELECT * FROM source WHERE id > 0 OR a = (SELECT a FROM source)",
    "SELECT * FROM source WHERE id > 0 OR id IN (SELECT id / (id - id) FROM source)",
    "SELECT * FROM source WHERE id > 0 OR EXISTS (SELECT FROM source WHERE id / (id - id) = 1)",
    "SELECT * FROM source WHERE CASE WHEN id > 0 THEN true ELSE a = (SELECT a FROM source) END",
    "SELECT * FROM source WHERE coalesce(id, (SELECT id FROM source)) <> 5",
    ("TABLE source UNION ALL SELECT id, a, b, c, d, (SELECT 1 / count(*) FROM source WHERE id < 0), code, note, "
     "divisor "
     "FROM source WHERE md5(code) = code"),
};

std::string temporary_source(Case& test) {
    const std::string create =
        "CREATE TEMP TABLE scratch (LIKE source INCLUDING STORAGE); INSERT INTO scratch TABLE source";
    test.session_setup.push_back(test.in_transaction ? create : compose("BEGIN READ WRITE; {}; COMMIT", create));
    return "TABLE scratch";
}

std::string choose_source(Random& random, Case& test) {
    if (random.percent(12)) return random.pick(sources_with_idle_subqueries);
    if (random.percent(12)) {
        // A process that sees another value keeps other rows.
        return compose("SELECT * FROM source WHERE hashtext(id || coalesce({}, 'unset')) % 8 <> 0",
                       test.surroundings.session_value(random));
    }
    if (random.percent(5)) return temporary_source(test);
    if (random.percent(12)) {
        // The new ids may lie outside a partition that is named directly.
        test.has_fault = test.has_fault || test.target != "t";
        return compose("SELECT id + 100000 AS id{}, 1 AS divisor FROM {} UNION ALL SELECT id{}, divisor FROM source",
                       test.supplied_after_id(), test.target, test.supplied_after_id());
    }
    const Source source = random.pick(sources);
    if (source.setup != nullptr) test.setup.push_back(source.setup);
    return source.query;
}

// Each caller gets an INSERT with a hole for its parameter, whose value is 0.
using Caller = void (*)(Random&, Case&, const std::string& insert);

void run_plainly(Random&, Case& test, const std::string& insert) { test.load = compose(insert, "0") + test.returning; }

void run_prepared(Random& random, Case& test, const std::string& insert) {
    test.settings.push_back(compose("SET plan_cache_mode = {}", random.pick({"force_generic_plan", "auto"})));
    test.before_load.push_back("PREPARE load (bigint) AS " + compose(insert, "$1") + test.returning);
    test.load = "EXECUTE load (0)";
}

// The function returns the command tag, or the SQLSTATE if it has a handler.
void run_in_plpgsql(Random& random, Case& test, const std::string& insert) {
    const char* handler = random.percent(50) ? " EXCEPTION WHEN OTHERS THEN RETURN SQLSTATE;" : "";
    test.setup.push_back(
        compose("CREATE FUNCTION load(lowest bigint) RETURNS text LANGUAGE plpgsql AS $$"
                "DECLARE inserted bigint; BEGIN {}; GET DIAGNOSTICS inserted = ROW_COUNT; "
                "RETURN 'INSERT 0 ' || inserted;{} END$$",
                compose(insert, "lowest"), handler));
    test.load = "SELECT load(0)";
}

const Caller callers[] = {run_plainly, run_plainly, run_prepared, run_in_plpgsql};

void surround_with_transaction(Random& random, Case& test) {
    if (!test.in_transaction) {
        if (random.percent(55) && test.surroundings.modes.empty()) return;
        test.before_load.push_back(test.surroundings.begin());
        if (random.percent(40)) test.before_load.push_back("TRUNCATE " + test.target);
    }
    if (random.percent(40)) {
        test.before_load.push_back("SAVEPOINT before_load");
        if (random.percent(40)) test.after_load.push_back("ROLLBACK TO before_load");
    }
    // After an error COMMIT rolls back, so either ending is always allowed.
    test.after_load.push_back(random.percent(85) ? "COMMIT" : "ROLLBACK");
}

}  // namespace

void add_load(Random& random, Case& test) {
    const std::string columns = "id" + test.supplied_after_id();
    // The division is in the select list, so that it is done for exactly the rows that are inserted, under any plan.
    const std::string insert = compose("INSERT INTO {} ({}) SELECT id / divisor{} FROM ({}) chosen WHERE id > {}{}",
                                       test.view.empty() ? test.target : test.view, columns, test.supplied_after_id(),
                                       choose_source(random, test), "{}", test.on_conflict);
    random.pick(callers)(random, test, insert);
    surround_with_transaction(random, test);
}

}  // namespace generator
