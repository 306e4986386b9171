// ON CONFLICT and MERGE in one session.
#include "fixtures/changes.hpp"
#include "fixtures/checks.hpp"

namespace {

const std::string merge_s = "MERGE INTO t USING s ON s.id = t.id ";
const std::string insert_the_rest = " WHEN NOT MATCHED THEN INSERT VALUES (s.id, s.k, s.v)";

}  // namespace

BOOST_FIXTURE_TEST_SUITE(upserts, Changes)

// Each key comes twice, spelt differently where the index allows it.
BOOST_AUTO_TEST_CASE(equal_keys_meet_in_the_order_of_the_source) {
    struct Arbiter {
        const char* setup;
        const char* key;
        const char* named;
    };
    const Arbiter arbiters[] = {
        {"(a numeric UNIQUE, v text)", "round(id % 3000, id::int % 7)", "(a)"},
        {"(a float8 CONSTRAINT c UNIQUE, v text)", "id % 3000 * CASE id WHEN 3000 THEN -1::float8 ELSE 1 END",
         "ON CONSTRAINT c"},
        {"(a text, v text); CREATE UNIQUE INDEX ON u (lower(a))",
         "CASE WHEN id > 3000 THEN 'a' ELSE 'A' END || id % 3000", "(lower(a))"},
        {"(a int, v text); CREATE UNIQUE INDEX ON u (a) WHERE a > 9", "id % 3000", "(a) WHERE a > 9"},
        {"(a int UNIQUE NULLS NOT DISTINCT, v text)", "nullif(id % 3000, 7)", "(a)"},
        {"(a int, v text, b int GENERATED ALWAYS AS (a % 3000) STORED UNIQUE)", "id", "(b)"},
        {"(a money UNIQUE, v text)", "(id % 3000)::money", "(a)"},
        {"(a int UNIQUE, v text); CREATE FUNCTION fold() RETURNS trigger LANGUAGE plpgsql AS "
         "'BEGIN NEW.a := NEW.a % 3000; RETURN NEW; END';"
         "CREATE TRIGGER fold BEFORE INSERT ON u FOR EACH ROW EXECUTE FUNCTION fold()",
         "id", "(a)"},
    };
    db.exec("SET braid.write_routing = round_robin");
    for (const Arbiter& arbiter : arbiters) {
        const auto trial = [&](const char* action) {
            return Trial{compose("CREATE TABLE u {}", arbiter.setup),
                         compose("INSERT INTO u (a, v) SELECT {}, v FROM s ORDER BY id % 3000, v ON CONFLICT {} DO {}",
                                 arbiter.key, arbiter.named, action),
                         "SELECT v FROM u ORDER BY v"};
        };
        in_parallel(trial("NOTHING"));
        BOOST_TEST(as_stock(trial("UPDATE SET v = excluded.v")).verdict == "21000");
    }
}

BOOST_AUTO_TEST_CASE(repeated_key_is_an_error_only_if_its_row_was_changed) {
    const std::string twice =
        "INSERT INTO t SELECT s.* FROM s, generate_series(1, 2) WHERE id % 2 = 0 ON CONFLICT (id, k) DO UPDATE SET v = "
        "'x' ";
    BOOST_TEST(as_stock({.load = twice + "WHERE false"}).verdict == "INSERT 0 0");
    BOOST_TEST(as_stock({.load = twice + "WHERE t.id = 5000"}).verdict == "21000");
}

BOOST_AUTO_TEST_CASE(conflict_uses_up_an_identity_value_and_returning_tells_it_from_an_insert) {
    in_parallel({.before = "CREATE TABLE u (n int GENERATED ALWAYS AS IDENTITY, id int UNIQUE, v text);"
                           "INSERT INTO u (id) SELECT id FROM t ORDER BY id",
                 .load = "INSERT INTO u (id, v) SELECT id, v FROM s ORDER BY v ON CONFLICT (id) DO UPDATE "
                         "SET id = excluded.id, v = excluded.v || u.n RETURNING *, xmax = 0",
                 .observe = "SELECT currval('u_n_seq')"});
}

BOOST_AUTO_TEST_CASE(arrays_can_be_bound) {
    db.prepare("upsert",
               "INSERT INTO t SELECT * FROM unnest($1::bigint[], $2::int[], $3::text[]) "
               "ON CONFLICT (id, k) DO UPDATE SET v = excluded.v || $4");
    support::Row arrays = db.exec("SELECT array_agg(id), array_agg(k), array_agg(v), '!' FROM s").rows.at(0);
    const WritesSince writes(db);
    BOOST_TEST(db.exec_prepared("upsert", arrays).tag == "INSERT 0 6000");
    BOOST_TEST(writes.worker_rows() == rows);
    check_holds(db, "t", "(SELECT id, k, v || CASE id % 2 WHEN 0 THEN '!' ELSE '' END FROM s)");
}

BOOST_AUTO_TEST_CASE(merge_runs_every_clause) {
    std::string clauses =
        "WHEN MATCHED AND t.id % 3 = 0 THEN DELETE WHEN MATCHED AND t.id % 5 = 0 THEN DO NOTHING "
        "WHEN MATCHED THEN UPDATE SET v = s.v || t.v WHEN NOT MATCHED AND s.id % 7 = 0 THEN DO NOTHING" +
        insert_the_rest;
    const auto counts = [&] {
        const std::string plan = result_text(db.exec("BEGIN; EXPLAIN ANALYZE " + merge_s + clauses));
        db.exec("ROLLBACK");
        const size_t start = plan.find("Tuples: ");
        return plan.substr(start, plan.find('\n', start) - start);
    };
    in_parallel({.load = merge_s + clauses});
    BOOST_TEST(counts() == on_stock(db, counts));
    if (db.major_version() >= 17) {
        in_parallel({.before = "DELETE FROM s WHERE id < 900",
                     .load = merge_s + clauses +
                             " WHEN NOT MATCHED BY SOURCE THEN UPDATE SET k = 9 "
                             "RETURNING merge_action(), s.v, t.*"});
    }
}

BOOST_AUTO_TEST_CASE(merge_fails_as_stock_does) {
    const std::string update = merge_s + "WHEN MATCHED THEN UPDATE SET v = s.v" + insert_the_rest;
    BOOST_TEST(as_stock({.before = "INSERT INTO s VALUES (2, 1)", .load = update}).verdict == "21000");
    BOOST_TEST(as_stock({.before = "INSERT INTO s VALUES (1, 0)", .load = update}).verdict == "23505");
    // Whether a key is free again depends on which of two source rows comes first.
    for (const char* order : {"id", "id DESC"}) {
        as_stock({.before = "SET LOCAL enable_mergejoin = off; SET LOCAL enable_hashjoin = off",
                  .load = compose("MERGE INTO t USING (TABLE s ORDER BY {}) s ON s.id = t.id WHEN MATCHED THEN DELETE "
                                  "WHEN NOT MATCHED THEN INSERT VALUES (s.id - 1, s.k)",
                                  order)});
    }
}

// Of the kind that dbt sends for its incremental models and snapshots.
BOOST_AUTO_TEST_CASE(statements_of_a_pipeline_tool_are_parallel) {
    db.exec("CREATE TEMP TABLE staged AS TABLE s; ALTER TABLE t ADD valid_to date");
    for (const char* statements : {
             "DELETE FROM t WHERE (id) IN (SELECT DISTINCT id FROM staged);"
             "INSERT INTO t (id, k, v) (SELECT id, k, v FROM staged)",
             "MERGE INTO t AS dest USING staged AS src ON (src.id = dest.id) WHEN MATCHED THEN UPDATE SET id = src.id, "
             "k = src.k, v = src.v WHEN NOT MATCHED THEN INSERT (id, k, v) VALUES (id, k, v)",
             "UPDATE t SET valid_to = '2026-01-01' FROM staged src WHERE src.id::text = t.id::text AND t.valid_to IS "
             "NULL; INSERT INTO t (id, k, v) SELECT -id, k, v FROM staged",
         }) {
        in_parallel({.load = statements});
    }
}

BOOST_AUTO_TEST_SUITE_END()
