// Work that only the leader may do, before and after the writers, gives stock's result.
#include "fixtures/checks.hpp"
#include "fixtures/explained_insert.hpp"
#include "fixtures/oracle.hpp"

namespace {

// A predefined role leaves nothing behind in the shared cluster.
const std::string as_plain_role = "GRANT SELECT ON s TO pg_monitor; SET LOCAL ROLE pg_monitor;";

const std::string reordered_leaf = R"(
    DROP TABLE t1;
    CREATE TABLE t1 (gone int, v text, k int NOT NULL, id bigint NOT NULL);
    ALTER TABLE t1 DROP gone;
    ALTER TABLE t ATTACH PARTITION t1 FOR VALUES IN (1);)";

const std::string firing_log = R"(
    CREATE TABLE fired (n serial, what text);
    CREATE FUNCTION log_row() RETURNS trigger LANGUAGE plpgsql AS $$
    BEGIN INSERT INTO fired (what) VALUES (concat_ws(' ', TG_NAME, TG_TABLE_NAME, NEW)); RETURN NULL; END$$;
    CREATE FUNCTION log_all() RETURNS trigger LANGUAGE plpgsql AS $$
    BEGIN INSERT INTO fired (what) SELECT md5(string_agg(added::text, '')) FROM added; RETURN NULL; END$$;)";

}  // namespace

BOOST_FIXTURE_TEST_SUITE(rounds, SeveralRounds)

BOOST_AUTO_TEST_CASE(sequences_give_stocks_values_in_source_order) {
    for (const char* options : {"", "CACHE 70", "INCREMENT -3", "MAXVALUE 1000 CYCLE CACHE 7"}) {
        BOOST_TEST(
            as_stock({.before = compose("CREATE SEQUENCE q {}; ALTER TABLE t ADD n int DEFAULT nextval('q')", options),
                      .load = "INSERT INTO t SELECT * FROM s ORDER BY v, id DESC",
                      .observe = "SELECT sum(hashtext(t::text)), currval('q'), lastval(), "
                                 "(SELECT last_value FROM q) FROM t"}) == all_rows);
    }
    const std::string in_query = "INSERT INTO t SELECT nextval('q'), k, currval('q') + id FROM s";
    BOOST_TEST(as_stock({.before = "CREATE SEQUENCE q", .load = in_query}) == all_rows);
    BOOST_TEST(as_stock({.before = "CREATE SEQUENCE q MAXVALUE 17000", .load = in_query}) == "2200H");
}

BOOST_AUTO_TEST_CASE(time_ordered_uuids_follow_the_source) {
    if (db.major_version() < 18) return;
    db.exec("ALTER TABLE t ADD key uuid DEFAULT uuidv7()");
    const std::string observe = "SELECT md5(string_agg(id::text, ' ' ORDER BY key)) FROM t";
    BOOST_TEST(as_stock({.load = load, .observe = observe}) == all_rows);
}

BOOST_AUTO_TEST_CASE(identity_obeys_overriding_and_needs_no_privilege_on_its_sequence) {
    const std::string grant = "GRANT ALL ON t TO pg_monitor;" + as_plain_role;
    const std::string identity = "ALTER TABLE t ALTER id ADD GENERATED ALWAYS AS IDENTITY (START 5);" + grant;
    for (const char* overriding : {"USER", "SYSTEM"}) {
        BOOST_TEST(as_stock({.before = identity,
                             .load = compose("INSERT INTO t OVERRIDING {} VALUE TABLE s", overriding)}) == all_rows);
    }
    BOOST_TEST(as_stock({.before = "ALTER TABLE t ADD n serial;" + grant, .load = load}) == "42501");
}

BOOST_AUTO_TEST_CASE(before_triggers_change_and_skip_rows) {
    db.exec(reordered_leaf + R"(
        CREATE FUNCTION edit() RETURNS trigger STABLE LANGUAGE plpgsql AS $$
        BEGIN
            IF NEW.v = 'move' THEN NEW.k := 2; END IF;
            NEW.v := concat(TG_TABLE_NAME, NEW.v, CASE WHEN NEW.id % 5000 = 1 THEN repeat('long', 50000) END);
            RETURN CASE WHEN NEW.id % 9 <> 0 THEN NEW END;
        END$$)");
    for (const auto& [table, verdict] : {std::pair{"t", "0A000"}, std::pair{"t1", "23514"}}) {
        const std::string trigger =
            compose("CREATE TRIGGER edit BEFORE INSERT ON {} FOR EACH ROW EXECUTE FUNCTION edit();", table);
        BOOST_TEST(as_stock({.before = trigger, .load = load}).starts_with("INSERT"));
        BOOST_TEST(as_stock({.before = trigger + "UPDATE s SET v = 'move' WHERE id = 13", .load = load}) == verdict);
    }
}

BOOST_AUTO_TEST_CASE(after_triggers_fire_in_stocks_order) {
    db.exec(reordered_leaf + firing_log + R"(
        CREATE TRIGGER a AFTER INSERT ON t FOR EACH ROW WHEN (NEW.id % 7 = 0) EXECUTE FUNCTION log_row();
        CREATE TRIGGER b AFTER INSERT ON t1 FOR EACH ROW WHEN (NEW.v = 'v7') EXECUTE FUNCTION log_row();
        CREATE CONSTRAINT TRIGGER late AFTER INSERT ON t2 INITIALLY DEFERRED FOR EACH ROW WHEN (NEW.v = 'v8')
            EXECUTE FUNCTION log_row();
        CREATE TRIGGER opening BEFORE INSERT ON t EXECUTE FUNCTION log_row();
        CREATE TRIGGER closing AFTER INSERT ON t REFERENCING NEW TABLE AS added EXECUTE FUNCTION log_all();
        ALTER TABLE t1 ENABLE ALWAYS TRIGGER b)");
    for (const char* role : {"origin", "replica"}) {
        BOOST_TEST(as_stock({.before = compose("SET LOCAL session_replication_role = {}", role),
                             .load = load,
                             .observe = "SET CONSTRAINTS ALL IMMEDIATE; SELECT what FROM fired ORDER BY n"}) ==
                   all_rows);
    }
    BOOST_TEST(ExplainedInsert(db, load).integer("Rounds") > 2);
}

BOOST_AUTO_TEST_CASE(deferrable_keys_are_checked_when_stock_checks_them) {
    const std::string twice = "INSERT INTO loose SELECT id, CASE id WHEN 17999 THEN 3 ELSE id END FROM s";
    const std::string check = "SET CONSTRAINTS ALL IMMEDIATE";
    for (const auto& [key, verdict] : {std::pair{"UNIQUE (n)", "23505"}, std::pair{"EXCLUDE (n WITH =)", "23P01"}}) {
        // The last index leaves out the duplicate, so it must not be asked about that row.
        const std::string table = compose(
            "CREATE TABLE loose (id int, n int, {} DEFERRABLE, EXCLUDE (n WITH =) WHERE (id < 9) DEFERRABLE);", key);
        const std::string deferred = table + "SET CONSTRAINTS ALL DEFERRED";
        BOOST_TEST(as_stock({.before = table, .load = twice}) == verdict);
        BOOST_TEST(as_stock({.before = deferred, .load = twice, .observe = check}) == verdict);
        BOOST_TEST(
            as_stock({.before = deferred, .load = twice, .observe = "DELETE FROM loose WHERE id = 3;" + check}) ==
            all_rows);
    }
}

// Whether a row stays depends on which earlier rows did, so any change of order shows.
BOOST_AUTO_TEST_CASE(do_nothing_keeps_the_first_row) {
    const std::string insert =
        "INSERT INTO pairs SELECT id, hashint8(id) % 4000, hashint8(id + 1) % 4000 FROM s ORDER BY id DESC ON "
        "CONFLICT ";
    for (const char* keys : {"UNIQUE (a), UNIQUE (b)", "EXCLUDE USING gist (int4range(a, a + 3) WITH &&)",
                             "n serial, UNIQUE (a), UNIQUE (b)"}) {
        BOOST_TEST(as_stock({.before = compose("CREATE TABLE pairs (id int, a int, b int, {})", keys),
                             .load = insert + "DO NOTHING",
                             .observe = "TABLE pairs ORDER BY id"})
                       .starts_with("INSERT"));
    }
    BOOST_TEST(as_stock({.before = "CREATE TABLE pairs (id int, a int UNIQUE, b int UNIQUE)",
                         .load = insert + "(a) DO NOTHING"}) == "23505");

    db.exec(reordered_leaf + "SET default_transaction_isolation = 'repeatable read'");
    BOOST_TEST(as_stock({.before = "INSERT INTO t SELECT id, k, 'old' FROM s WHERE id <= 100",
                         .load = "INSERT INTO t SELECT (id - 1) % 12000 + 1, k, id FROM s "
                                 "ON CONFLICT (id, k) DO NOTHING RETURNING *"}) == "INSERT 0 11900");
}

BOOST_AUTO_TEST_CASE(returning_follows_the_source) {
    db.exec(reordered_leaf + "ALTER TABLE t ADD twice bigint GENERATED ALWAYS AS (id * 2) STORED");
    const std::string insert = "INSERT INTO t SELECT * FROM s ORDER BY v, id RETURNING ";
    BOOST_TEST(as_stock({.load = insert + "tableoid, *, t, (SELECT count(*) FROM t)"}) == all_rows);
    if (db.major_version() >= 18)
        BOOST_TEST(as_stock({.load = insert + "old.id, old, old.tableoid, new.v, new, new.tableoid"}) == all_rows);
}

BOOST_AUTO_TEST_CASE(policies_and_check_options_bind_a_plain_role) {
    db.exec(reordered_leaf + R"(
        ALTER TABLE t ADD twice bigint GENERATED ALWAYS AS (id * 2) STORED;
        ALTER TABLE t ENABLE ROW LEVEL SECURITY;
        CREATE TABLE banned (twice bigint);
        CREATE POLICY allowed ON t USING (true) WITH CHECK (twice NOT IN (TABLE banned));
        CREATE VIEW named AS SELECT * FROM t WHERE v LIKE 'v%' WITH CHECK OPTION;
        GRANT ALL ON t, named, banned TO pg_monitor)");
    const std::string through_view = "INSERT INTO named SELECT * FROM s";
    BOOST_TEST(as_stock({.before = as_plain_role, .load = load}) == all_rows);
    BOOST_TEST(as_stock({.before = as_plain_role + "INSERT INTO banned VALUES (34002)", .load = load}) == "42501");
    BOOST_TEST(as_stock({.before = as_plain_role, .load = through_view}) == all_rows);
    BOOST_TEST(as_stock({.before = "UPDATE s SET v = 'x' WHERE id = 17001;" + as_plain_role, .load = through_view}) ==
               "44000");
}

BOOST_AUTO_TEST_CASE(leaders_memory_does_not_grow_with_rows_or_rounds) {
    db.exec(reordered_leaf + R"(
        CREATE TABLE kinds (k int PRIMARY KEY);
        INSERT INTO kinds SELECT DISTINCT k FROM s;
        ALTER TABLE t ADD n serial, ADD FOREIGN KEY (k) REFERENCES kinds;
        CREATE FUNCTION edit() RETURNS trigger STABLE LANGUAGE plpgsql AS $$BEGIN NEW.v := 'a'; RETURN NEW; END$$;
        CREATE TRIGGER edit BEFORE INSERT ON t FOR EACH ROW EXECUTE FUNCTION edit();
        CREATE FUNCTION memory() RETURNS numeric STABLE LANGUAGE plpgsql
        AS $$BEGIN RETURN (SELECT sum(used_bytes) FROM pg_backend_memory_contexts); END$$;
        SET braid.max_writers = 2;
        SET work_mem = 64)");
    const Outcome loaded = db.exec(
        "INSERT INTO t SELECT id, id % 4 FROM generate_series(1, 120000) id "
        "RETURNING CASE WHEN id % 20000 = 1 THEN memory() END");
    check_workers_wrote(db, 120'000);
    BOOST_TEST(std::stoll(loaded.rows[100'000][0]) - std::stoll(loaded.rows[20'000][0]) < 64 * 1024);
}

BOOST_AUTO_TEST_SUITE_END()
