// Loads into a leaf that is empty and new in the transaction, whose indexes are built afterwards.
#include "fixtures/checks.hpp"
#include "fixtures/fixture.hpp"
#include "fixtures/tables.hpp"
#include "support/copy_in.hpp"

namespace {

// Leaf t1 gets few rows, so that its entries are added one by one.
struct Reloading : Server {
    Reloading() {
        create_target(db);
        create_source(db, 6000, "CASE WHEN id % 100 = 0 THEN 1 ELSE 0 END");
    }

    std::string file_of(const std::string& index) {
        return db.text(compose("SELECT pg_relation_filenode('{}')", index));
    }
};

struct RecyclingMemory : Server {
    RecyclingMemory() : Server(Settings{{"min_dynamic_shared_memory", "64MB"}}) {}
};

}  // namespace

BOOST_FIXTURE_TEST_SUITE(reload, Reloading)

BOOST_AUTO_TEST_CASE(indexes_are_built_in_bulk_only_for_a_large_leaf_that_was_empty_and_new) {
    for (const std::string start :
         {"TRUNCATE t", "DELETE FROM t", "TRUNCATE t; INSERT INTO t VALUES (0, 0); DELETE FROM t"}) {
        BOOST_TEST_CONTEXT(start) {
            db.exec("TRUNCATE t");
            db.exec("BEGIN;" + start);
            const std::string large = file_of("t0_pkey");
            const std::string small = file_of("t1_pkey");
            load_in_parallel(db, "INSERT INTO t SELECT * FROM s", 6000);
            BOOST_TEST((file_of("t0_pkey") != large) == (start == "TRUNCATE t"));
            BOOST_TEST(file_of("t1_pkey") == small);
            db.exec("COMMIT");
            check_holds(db, "t", "s");
        }
    }
}

BOOST_AUTO_TEST_CASE(indexes_of_several_leaves_are_built_side_by_side) {
    db.exec(
        "CREATE INDEX ON t (v); ALTER TABLE t3 SET UNLOGGED; BEGIN; TRUNCATE t; SET LOCAL client_min_messages = "
        "debug2");
    load_in_parallel(db, "INSERT INTO t SELECT id, id % 4, v FROM s", 6000);
    BOOST_TEST(contains(join(db.take_notices()), "built 8 indexes in 4 processes"));
    db.exec("COMMIT");
    check_holds(db, "t", "(SELECT id, id % 4, v FROM s)");

    db.exec("BEGIN; TRUNCATE t");
    const Outcome twice = db.try_exec("INSERT INTO t SELECT id % 5996, id % 4 FROM s");
    BOOST_TEST(contains(twice.message, "duplicate key value violates unique constraint"), twice.message);
    db.exec("ROLLBACK");
}

// With this setting a load gets the memory of the one before it, as that left it.
BOOST_FIXTURE_TEST_CASE(a_later_load_inherits_no_late_index, RecyclingMemory) {
    create_target(db);
    create_source(db, 6000);
    load_in_parallel(db, "INSERT INTO t SELECT * FROM s", 6000);  // a session's first load moves the later ones
    db.exec("BEGIN; TRUNCATE t");
    load_in_parallel(db, "INSERT INTO t SELECT * FROM s WHERE id <= 3000", 3000);
    const std::string file = db.text("SELECT pg_relation_filenode('t0_pkey')");
    load_in_parallel(db, "INSERT INTO t SELECT * FROM s WHERE id > 3000", 3000);
    BOOST_TEST(db.text("SELECT pg_relation_filenode('t0_pkey')") == file);
    db.exec("COMMIT");
    check_holds(db, "t", "s");
}

BOOST_AUTO_TEST_CASE(every_index_method_finds_every_row) {
    db.exec(
        R"(BEGIN; CREATE TABLE r (k int, id bigint, span int8range, spot point, tags bigint[]) PARTITION BY LIST (k);
        CREATE TABLE r0 PARTITION OF r FOR VALUES IN (0); CREATE UNLOGGED TABLE r1 PARTITION OF r DEFAULT;
        CREATE INDEX ON r USING hash (id); CREATE INDEX ON r USING brin (k); CREATE INDEX ON r USING gist (span);
        CREATE INDEX ON r USING spgist (spot); CREATE INDEX ON r USING gin (tags))");
    load_in_parallel(db, "INSERT INTO r SELECT k, id, int8range(id, id + 1), point(id, 0), ARRAY[id] FROM s", 6000);
    db.exec("COMMIT; SET enable_seqscan = off; SET braid.force = off");
    for (const char* search : {"r.id = s.id", "span @> s.id", "spot ~= point(s.id, 0)", "tags @> ARRAY[s.id]"}) {
        BOOST_TEST(db.integer(compose("SELECT sum((SELECT count(*) FROM r WHERE {})) FROM s", search)) == 6000, search);
    }
    BOOST_TEST(count_rows(db, "r WHERE k = 0") == 5940);
}

BOOST_AUTO_TEST_CASE(duplicate_fails_as_on_stock_and_a_savepoint_brings_back_sound_indexes) {
    db.exec("BEGIN; TRUNCATE t; SAVEPOINT empty");
    for (const auto& [id, index] : {std::pair{1, "t0_pkey"}, {100, "t1_pkey"}}) {
        const Outcome outcome =
            db.try_exec(compose("INSERT INTO t TABLE s UNION ALL SELECT * FROM s WHERE id = {}", id));
        BOOST_TEST(outcome.sqlstate == "23505");
        BOOST_TEST(contains(outcome.message, compose("duplicate key value violates unique constraint \"{}\"", index)));
        db.exec("ROLLBACK TO empty; TRUNCATE t1");
    }
    load_in_parallel(db, "INSERT INTO t SELECT * FROM s", 6000);
    db.exec("COMMIT");
    check_holds(db, "t", "s");
}

BOOST_AUTO_TEST_CASE(duplicate_key_is_shown_only_to_a_role_that_may_read_it) {
    db.exec(R"(
        CREATE FUNCTION reload() RETURNS text LANGUAGE plpgsql AS $$
        DECLARE detail text;
        BEGIN
            TRUNCATE t;
            INSERT INTO t SELECT g % 2999, 0 FROM generate_series(1, 3000) g;
        EXCEPTION WHEN unique_violation THEN
            GET STACKED DIAGNOSTICS detail = PG_EXCEPTION_DETAIL;
            RETURN detail;
        END $$;
        GRANT INSERT, TRUNCATE ON t TO pg_monitor)");
    BOOST_TEST(db.text("SELECT reload()") == "Key (id, k)=(1, 0) already exists.");
    BOOST_TEST(db.text("SET ROLE pg_monitor; SELECT reload()").empty());
}

BOOST_AUTO_TEST_CASE(copy_shows_whole_indexes_to_triggers_and_foreign_keys) {
    db.exec(R"(
        CREATE TABLE tree (id int PRIMARY KEY, parent int REFERENCES tree);
        CREATE FUNCTION look() RETURNS trigger SET enable_seqscan = off LANGUAGE plpgsql AS $$ BEGIN
            RAISE NOTICE '% found', (SELECT count(*) FROM tree WHERE id > 0);
            RETURN NULL;
        END $$;
        CREATE TRIGGER look AFTER INSERT ON tree EXECUTE FUNCTION look())");
    std::string rows;
    for (int id = 1; id <= 3000; ++id) rows += compose("{}\t{}\n", id, 3001 - id);
    db.exec("BEGIN; TRUNCATE tree");
    const std::string before = file_of("tree_pkey");
    BOOST_TEST(support::try_copy_in(db, "COPY tree FROM STDIN", rows).tag == "COPY 3000");
    check_workers_wrote(db, 3000);
    BOOST_TEST(file_of("tree_pkey") != before);
    BOOST_TEST(contains(join(db.take_notices()), "3000 found"));
    db.exec("COMMIT");
    check_integrity(db, "tree");
}

BOOST_AUTO_TEST_CASE(index_that_a_cursor_has_open_keeps_its_file) {
    db.exec("BEGIN; TRUNCATE t; SET enable_seqscan = off; SET enable_bitmapscan = off");
    db.exec("DECLARE walk CURSOR FOR SELECT * FROM t0 ORDER BY id; RESET enable_seqscan");
    const std::string before = file_of("t0_pkey");
    load_in_parallel(db, "INSERT INTO t SELECT * FROM s", 6000);
    BOOST_TEST(file_of("t0_pkey") == before);
    BOOST_TEST(db.exec("FETCH walk").rows.empty());
    db.exec("COMMIT");
    check_holds(db, "t", "s");
}

// The trigger's label is false, and its row gets an entry before the others do.
BOOST_AUTO_TEST_CASE(row_that_a_function_adds_meanwhile_is_indexed_once) {
    db.exec(R"(
        CREATE FUNCTION sneak() RETURNS void LANGUAGE sql AS 'INSERT INTO t1 VALUES (0, 1)';
        CREATE FUNCTION watch() RETURNS trigger STABLE LANGUAGE plpgsql AS $$ BEGIN
            IF NEW.id = 5000 THEN EXECUTE 'SELECT sneak()'; END IF;
            RETURN NEW;
        END $$;
        CREATE TRIGGER watch BEFORE INSERT ON t FOR EACH ROW EXECUTE FUNCTION watch();
        BEGIN; TRUNCATE t)");
    load_in_parallel(db, "INSERT INTO t SELECT * FROM s", 6000);
    db.exec("COMMIT");
    check_holds(db, "t", "(TABLE s UNION ALL VALUES (0, 1, NULL))");
}

// Past 64 of those in one transaction, every other session's snapshots get slower.
BOOST_AUTO_TEST_CASE(building_takes_no_id_for_a_subtransaction) {
    db.exec("CREATE TABLE own (id bigint PRIMARY KEY); BEGIN; TRUNCATE own");
    const std::string file = "SELECT pg_relation_filenode('own_pkey')";
    const std::string file_before = db.text(file);
    load_in_parallel(db, "INSERT INTO own SELECT generate_series(1, 9000)", 9000);
    BOOST_TEST(db.text(file) != file_before);
    BOOST_TEST(db.boolean("SELECT xmin = pg_current_xact_id()::xid FROM pg_class WHERE relname = 'own_pkey'"));
    db.exec("COMMIT");
}

BOOST_AUTO_TEST_CASE(serializable_read_of_the_old_index_still_conflicts) {
    db.exec("CREATE TABLE u (a int); CREATE INDEX ON u USING hash (a)");
    Connection other = connect();
    other.exec("BEGIN ISOLATION LEVEL SERIALIZABLE; SELECT count(*) FROM s");
    db.exec("BEGIN ISOLATION LEVEL SERIALIZABLE; SET LOCAL enable_seqscan = off; TRUNCATE u");
    db.exec("SELECT FROM u WHERE a = 0");
    load_in_parallel(db, "INSERT INTO u SELECT generate_series(1, 50000)", 50'000);
    db.exec("DELETE FROM s WHERE id = 1; COMMIT");
    BOOST_TEST(other.try_exec("INSERT INTO u VALUES (0); COMMIT").sqlstate == "40001");
}

BOOST_AUTO_TEST_SUITE_END()
