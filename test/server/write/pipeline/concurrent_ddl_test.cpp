// What other sessions can do to a table in the middle of a load, and the locks that stop them.
#include "fixtures/checks.hpp"
#include "fixtures/fixture.hpp"
#include "fixtures/pause.hpp"
#include "fixtures/tables.hpp"

namespace {

// Enough that a worker can start before the leader has written them all, on a busy machine too.
constexpr int rows_for_late_workers = 400'000;

// t has the leaves t1 and t2, and a parent tail for keys from 3 with the leaf t3. No partition takes 0 or 4.
struct Gaps : Server {
    Gaps() {
        db.exec(
            "CREATE TABLE t (id bigint, k int, v text, PRIMARY KEY (id, k)) PARTITION BY RANGE (k);"
            "ALTER TABLE t ALTER v SET STORAGE EXTERNAL;"
            "CREATE TABLE t1 PARTITION OF t FOR VALUES FROM (1) TO (2);"
            "CREATE TABLE t2 PARTITION OF t FOR VALUES FROM (2) TO (3);"
            "CREATE TABLE tail PARTITION OF t FOR VALUES FROM (3) TO (MAXVALUE) PARTITION BY LIST (k);"
            "CREATE TABLE t3 PARTITION OF tail FOR VALUES IN (3);"
            "CREATE TABLE newcomer (LIKE t INCLUDING ALL)");
        db.exec(
            "CREATE FUNCTION stamp() RETURNS trigger LANGUAGE plpgsql AS "
            "$$BEGIN NEW.v := 'stamped'; RETURN NEW; END$$");
    }

    // Loads s into t. The source stops at the given row while another session runs the DDL.
    Outcome load_around(std::int64_t row, const std::string& ddl) {
        Gate gate(*this, row);
        LoadWatcher watcher(*this, db);
        db.send("INSERT INTO t SELECT * FROM s WHERE " + gate.condition());
        watcher.wait_until_stalled();
        watcher.observer.exec(ddl);
        gate.open();
        return db.wait();
    }

    // Makes s look small, so that the load starts in the leader alone and its workers start after the DDL.
    void make_workers_late() {
        db.exec(
            "ALTER TABLE s RENAME TO hidden;"
            "CREATE FUNCTION reveal() RETURNS SETOF hidden STABLE PARALLEL RESTRICTED LANGUAGE plpgsql AS "
            "$$BEGIN RETURN QUERY TABLE hidden; END$$;"
            "CREATE VIEW s AS SELECT * FROM reveal()");
        stop_forcing(db);
    }

    // The leaves and TOAST tables that have pages, and the parents of those leaves, that the leader has not locked.
    std::string written_without_the_leaders_lock(Connection& observer) {
        return result_text(observer.exec(compose(R"(
            WITH written AS MATERIALIZED (
                SELECT heap FROM pg_partition_tree('t') JOIN pg_class ON oid = relid,
                                 unnest(ARRAY[oid, reltoastrelid]) heap
                WHERE isleaf AND pg_relation_size(heap) > 0)
            SELECT heap::regclass FROM written UNION SELECT pg_partition_ancestors(heap) FROM written
            EXCEPT SELECT relation FROM pg_locks WHERE pid = {} AND mode = 'RowExclusiveLock' AND granted)",
                                                 db.backend_pid())));
    }
};

}  // namespace

BOOST_FIXTURE_TEST_SUITE(concurrent_ddl, Gaps)

// CREATE INDEX CONCURRENTLY waits for those who hold the table's lock at that moment. If that is only a worker, the
// wait ends when the worker does, and the index is built without its uncommitted rows.
BOOST_AUTO_TEST_CASE(leader_holds_the_lock_of_every_table_that_a_worker_is_writing) {
    create_source(db, 6000, "1 + id % 3", toasted_every(10));
    Connection rival = connect();
    rival.exec("BEGIN; INSERT INTO t SELECT * FROM s WHERE id = 5000");
    LoadWatcher watcher(*this, db);
    db.send("INSERT INTO t SELECT * FROM s");
    watcher.wait_until_stalled_with_workers();

    BOOST_TEST(watcher.observer.integer("SELECT pg_table_size('t3')") > 100'000);
    BOOST_TEST(written_without_the_leaders_lock(watcher.observer) == "");
    rival.exec("ROLLBACK");
    BOOST_TEST(db.wait().ok());
    check_workers_wrote(db, 6000);
}

// The leader is stuck behind a lock on one leaf, so it cannot lock the leaves that workers come to after that.
BOOST_AUTO_TEST_CASE(workers_do_not_write_ahead_of_a_leader_that_is_held_up) {
    create_source(db, 6000, "CASE WHEN id <= 2000 THEN 1 WHEN id = 2001 THEN 2 ELSE 3 END", toasted_every(10));
    Connection rival = connect();
    rival.exec("BEGIN; LOCK t2 IN SHARE MODE");
    LoadWatcher watcher(*this, db);
    db.send("INSERT INTO t SELECT * FROM s");
    watcher.wait_until_stalled_with_workers();

    BOOST_TEST(written_without_the_leaders_lock(watcher.observer) == "");
    rival.exec("ROLLBACK");
    BOOST_TEST(db.wait().ok());
    check_workers_wrote(db, 6000);
}

// The new partition shifts the position of every other one in the descriptor that a late worker builds.
BOOST_AUTO_TEST_CASE(partition_attached_in_front_does_not_misroute_late_workers) {
    create_source(db, rows_for_late_workers, "1 + id % 3");
    make_workers_late();
    BOOST_TEST(load_around(100, "ALTER TABLE t ATTACH PARTITION newcomer FOR VALUES FROM (0) TO (1)").message == "");
    check_workers_wrote(db, rows_for_late_workers);
    check_holds(db, "t", "s");
}

BOOST_AUTO_TEST_CASE(partition_attached_in_front_does_not_misroute_running_workers) {
    create_source(db, 20'000, "CASE WHEN id < 10000 THEN 1 ELSE 1 + id % 3 END");
    BOOST_TEST(load_around(10'000, "ALTER TABLE t ATTACH PARTITION newcomer FOR VALUES FROM (0) TO (1)").message == "");
    check_workers_wrote(db, 20'000);
    check_holds(db, "t", "s");
}

// Stock reads a parent's partitions when the first row reaches it, so it finds this one.
BOOST_AUTO_TEST_CASE(partition_attached_below_an_unvisited_parent_gets_its_rows_and_fires_its_trigger) {
    create_source(db, 20'000, "CASE WHEN id < 10000 THEN 1 ELSE 1 + id % 4 END");
    db.exec("CREATE TRIGGER stamp BEFORE INSERT ON newcomer FOR EACH ROW EXECUTE FUNCTION stamp()");
    BOOST_TEST(load_around(10'000, "ALTER TABLE tail ATTACH PARTITION newcomer FOR VALUES IN (4)").message == "");
    check_workers_wrote(db, 20'000);
    check_holds(db, "t", "(SELECT id, k, CASE k WHEN 4 THEN 'stamped' ELSE v END FROM s)");
}

// A process that read the partitions before the ATTACH refuses such a row, as stock does, and a later one routes it.
BOOST_AUTO_TEST_CASE(rows_of_a_newly_attached_partition_never_land_in_the_default_one) {
    db.exec("CREATE TABLE td PARTITION OF t DEFAULT; SET braid.on_fallback = error");
    create_source(db, 20'000, "CASE WHEN id < 10000 THEN 1 ELSE id % 2 END");
    const Outcome outcome = load_around(10'000, "ALTER TABLE t ATTACH PARTITION newcomer FOR VALUES FROM (0) TO (1)");
    BOOST_TEST((outcome.ok() || outcome.sqlstate == "23514"), outcome.message);
    if (outcome.ok()) check_workers_wrote(db, 20'000);
    BOOST_TEST(count_rows(db, "td") == 0);
    BOOST_TEST(count_rows(db, "t") == (outcome.ok() ? 20'000 : 0));
}

// The leaf's own cached bounds are not invalidated by the ATTACH, so the check has to be its parent's.
BOOST_AUTO_TEST_CASE(rows_of_a_newly_attached_partition_never_land_below_a_partitioned_default) {
    db.exec(
        "CREATE TABLE td PARTITION OF t DEFAULT PARTITION BY HASH (id);"
        "CREATE TABLE td0 PARTITION OF td FOR VALUES WITH (MODULUS 1, REMAINDER 0);"
        "ALTER TABLE td ADD CHECK (k <> 0); SET braid.max_writers = 1");
    db.exec("INSERT INTO td0 VALUES (0, -1)");
    create_source(db, 20'000, "CASE WHEN id < 10000 THEN 1 ELSE id % 2 END");
    const Outcome outcome = load_around(10'000, "ALTER TABLE t ATTACH PARTITION newcomer FOR VALUES FROM (0) TO (1)");
    BOOST_TEST(contains(outcome.message, "violates partition constraint"), outcome.message);
}

BOOST_AUTO_TEST_CASE(trigger_added_to_an_unvisited_leaf_fires_for_all_its_rows) {
    create_source(db, 20'000, "CASE WHEN id < 10000 THEN 1 ELSE 1 + id % 3 END", toasted_every(100));
    const std::string ddl = "CREATE TRIGGER stamp BEFORE INSERT ON t2 FOR EACH ROW EXECUTE FUNCTION stamp()";
    BOOST_TEST(load_around(10'000, ddl).tag == "INSERT 0 20000");
    check_workers_wrote(db, 20'000);
    check_holds(db, "t", "(SELECT id, k, CASE k WHEN 2 THEN 'stamped' ELSE v END FROM s)");
}

// The trigger fires before the check of the first orphan, which must therefore not stand for the others.
BOOST_AUTO_TEST_CASE(trigger_added_to_an_unvisited_leaf_cannot_hide_orphans) {
    create_source(db, 20'000, "CASE id WHEN 12000 THEN 2 ELSE 1 END", "(id >= 15000)::text");
    db.exec(R"(
        SET braid.on_fallback = error;
        CREATE TABLE names (v text PRIMARY KEY);
        INSERT INTO names VALUES ('false');
        ALTER TABLE t ADD FOREIGN KEY (v) REFERENCES names;
        CREATE FUNCTION drop_row() RETURNS trigger LANGUAGE plpgsql
        AS $$BEGIN DELETE FROM t WHERE id = 15000; RETURN NULL; END$$)");
    const std::string ddl = "CREATE TRIGGER drop_row AFTER INSERT ON t2 FOR EACH ROW EXECUTE FUNCTION drop_row()";
    BOOST_TEST(load_around(10'000, ddl).sqlstate == "23503");
}

// Or fastupdate could be turned on once a writer has closed the leaf, and before it opens it again.
BOOST_AUTO_TEST_CASE(leader_holds_the_lock_of_a_shared_gin_index_while_the_load_lasts) {
    create_source(db, 20'000, "1");
    db.exec("CREATE INDEX tags ON t1 USING gin ((ARRAY[id])) WITH (fastupdate = off)");
    db.exec("BEGIN");
    const std::string locks = compose("pg_locks WHERE relation = 'tags'::regclass AND pid = {}", db.backend_pid());
    Gate gate(*this, 10'000);
    LoadWatcher watcher(*this, db);
    db.send("INSERT INTO t SELECT * FROM s WHERE " + gate.condition());
    watcher.wait_until_stalled_with_workers();
    BOOST_TEST(count_rows(watcher.observer, locks) == 1);
    gate.open();
    BOOST_TEST(db.wait().tag == "INSERT 0 20000");
    check_workers_wrote(db, 20'000);
    BOOST_TEST(count_rows(watcher.observer, locks) == 0);
    db.exec("COMMIT");
}

// GIN turns a leaf that could take any number of writers into one that takes them in turn.
BOOST_AUTO_TEST_CASE(indexes_added_to_an_unvisited_leaf_get_all_its_rows) {
    create_source(db, 30'000, "CASE WHEN id < 10000 THEN 1 ELSE 2 END");
    db.exec("SET gin_pending_list_limit = '64kB'; SET braid.write_routing = round_robin");
    BOOST_TEST(load_around(10'000, "CREATE INDEX ON t2 (v);" + index_kind("gin").create_on("t2")).message == "");
    check_workers_wrote(db, 30'000);
    check_holds(db, "t", "s");
}

// The statement's snapshot is older than the detach, so the leaf still counts, for late workers too.
BOOST_AUTO_TEST_CASE(leaf_being_detached_still_gets_its_rows) {
    create_source(db, rows_for_late_workers, "1 + id % 3");
    make_workers_late();
    Gate gate(*this, 100);
    LoadWatcher watcher(*this, db);
    db.send("INSERT INTO t SELECT * FROM s WHERE " + gate.condition());
    watcher.wait_until_stalled();

    Connection detacher = connect();
    detacher.send("ALTER TABLE t DETACH PARTITION t1 CONCURRENTLY");
    wait_until("the detach is pending",
               [&] { return count_rows(watcher.observer, "pg_inherits WHERE inhdetachpending") == 1; });
    gate.open();
    BOOST_TEST(db.wait().message == "");
    check_workers_wrote(db, rows_for_late_workers);
    BOOST_TEST(detacher.wait().message == "");
    check_holds(db, "t1", "(SELECT * FROM s WHERE k = 1)");
    check_holds(db, "t", "(SELECT * FROM s WHERE k <> 1)");
}

BOOST_AUTO_TEST_SUITE_END()
