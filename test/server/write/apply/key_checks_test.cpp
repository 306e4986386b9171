// Writers check foreign keys and lock the parent rows. What they cannot vouch for goes to the server's trigger.
#include "fixtures/checks.hpp"
#include "fixtures/oracle.hpp"
#include "fixtures/unforced.hpp"

namespace {

struct CheckedKeys : SeveralRounds {
    CheckedKeys() { db.exec("CREATE TABLE ids (id int PRIMARY KEY, note text); INSERT INTO ids SELECT id FROM s"); }

    void refer_to_ids(const std::string& options = "") {
        db.exec("ALTER TABLE t ADD CONSTRAINT known FOREIGN KEY (id) REFERENCES ids " + options);
    }

    std::string with(const std::string& before) { return as_stock({.before = before, .load = load}); }

    std::int64_t unlocked_parents() {
        Connection other = connect();
        return count_rows(other, "(SELECT FROM ids FOR UPDATE SKIP LOCKED) free");
    }
};

}  // namespace

BOOST_AUTO_TEST_SUITE(key_checks)

BOOST_FIXTURE_TEST_CASE(writers_lock_every_parent_and_leave_no_check_to_the_server, CheckedKeys) {
    refer_to_ids();
    BOOST_TEST(checks_of("known", load) == 0);
    BOOST_TEST(checks_of("known", std::string(load) + " RETURNING id") == 0);

    db.exec("BEGIN");
    load_in_parallel(db, std::string(load) + " WHERE id > 100", rows - 100);
    BOOST_TEST(unlocked_parents() == 100);
    BOOST_TEST(count_rows(db, "pg_locks WHERE relation = 'ids'::regclass AND mode = 'RowShareLock'") == 1);
    BOOST_TEST(connect().exec("UPDATE ids SET note = 'not the key'").tag == "UPDATE 18000");
    BOOST_TEST(unlocked_parents() == 100);
}

BOOST_FIXTURE_TEST_CASE(missing_parent_fails_as_on_stock, CheckedKeys) {
    refer_to_ids();
    for (const char* lost : {"id = 1", "id = 9000", "id = 18000", "true"}) {
        BOOST_TEST(with(compose("DELETE FROM ids WHERE {}", lost)) == "23503");
    }
    BOOST_TEST(with("UPDATE ids SET id = -id WHERE id = 77") == "23503");
    BOOST_TEST(with("UPDATE ids SET note = 'changed'") == all_rows);
    BOOST_TEST(with("TRUNCATE ids, t; INSERT INTO ids SELECT id FROM s") == all_rows);
    BOOST_TEST(with("DELETE FROM ids; SET LOCAL session_replication_role = replica") == all_rows);
    // As an int, it would be the key 5.
    BOOST_TEST(with("UPDATE s SET id = 4294967301 WHERE id = 5") == "23503");
    BOOST_TEST(as_stock({.before = "DELETE FROM ids WHERE id = 9000", .load = std::string(load) + " RETURNING id"}) ==
               "23503");
}

// The doubts are far more than their queue holds.
BOOST_FIXTURE_TEST_CASE(deferred_key_may_get_its_parents_later, CheckedKeys) {
    refer_to_ids("DEFERRABLE INITIALLY DEFERRED");
    const auto then = [&](const std::string& before, const std::string& change) {
        return as_stock({.before = before, .load = load, .observe = change + "; SET CONSTRAINTS ALL IMMEDIATE"});
    };
    BOOST_TEST(then("TRUNCATE ids, t", "INSERT INTO ids SELECT id FROM s") == all_rows);
    BOOST_TEST(then("TRUNCATE ids, t", "INSERT INTO ids SELECT id FROM s WHERE id <> 17000") == "23503");
    BOOST_TEST(then("SELECT", "DELETE FROM ids WHERE id = 7") == "23503");
    BOOST_TEST(then("SELECT", "UPDATE t SET id = -1 WHERE id = 7") == "23503");
}

BOOST_FIXTURE_TEST_CASE(deferred_check_notices_a_cascade_that_a_trigger_has_skipped, CheckedKeys) {
    refer_to_ids("ON DELETE CASCADE DEFERRABLE INITIALLY DEFERRED");
    db.exec(R"(
        CREATE FUNCTION skip() RETURNS trigger LANGUAGE plpgsql AS $$BEGIN RETURN NULL; END$$;
        CREATE TRIGGER skip BEFORE DELETE ON t FOR EACH ROW EXECUTE FUNCTION skip())");
    BOOST_TEST(as_stock({.load = load, .observe = "DELETE FROM ids WHERE id = 7; SET CONSTRAINTS ALL IMMEDIATE"}) ==
               "23503");
}

BOOST_FIXTURE_TEST_CASE(cascade_from_a_cte_comes_after_the_checks_of_earlier_rows, CheckedKeys) {
    refer_to_ids("ON DELETE CASCADE");
    BOOST_TEST(db.try_exec("WITH d AS (DELETE FROM ids WHERE id = 18000 RETURNING id) "
                           "INSERT INTO t SELECT * FROM s UNION ALL SELECT 1, 7, 'last' FROM d")
                   .sqlstate == "23503");
}

BOOST_FIXTURE_TEST_CASE(composite_key_in_another_order_with_nulls, CheckedKeys) {
    db.exec(R"(
        CREATE TABLE pairs (more int, v varchar(9), k smallint, UNIQUE (v, k) INCLUDE (more));
        INSERT INTO pairs SELECT DISTINCT 0, v, k FROM s;
        DROP TABLE t1;
        CREATE TABLE t1 (v text, k int NOT NULL, id bigint NOT NULL);
        ALTER TABLE t ATTACH PARTITION t1 FOR VALUES IN (1))");
    const std::string key = "ALTER TABLE t ADD CONSTRAINT paired FOREIGN KEY (k, v) REFERENCES pairs (k, v)";
    const std::string with_null = "; UPDATE s SET v = NULL WHERE id = 9001";
    BOOST_TEST(with(key + with_null) == all_rows);
    BOOST_TEST(with(key + " MATCH FULL" + with_null) == "23503");
    BOOST_TEST(with(key + "; DELETE FROM pairs WHERE (k, v) = (1, 'v7') OR (k, v) = (3, 'v7')") == "23503");
    BOOST_TEST(with(key + "; UPDATE s SET v = (SELECT string_agg(md5(id::text), '') FROM s) WHERE id = 9001") ==
               "23503");
    db.exec(key);
    BOOST_TEST(checks_of("paired", load) == 0);
}

BOOST_FIXTURE_TEST_CASE(parents_owner_needs_the_privileges_that_stock_asks_for, CheckedKeys) {
    refer_to_ids();
    const std::string owned = "CREATE ROLE keeper; ALTER TABLE ids OWNER TO keeper;";
    BOOST_TEST(with(owned + "ALTER TABLE ids ENABLE ROW LEVEL SECURITY, FORCE ROW LEVEL SECURITY") == all_rows);
    BOOST_TEST(with(owned + "REVOKE UPDATE ON ids FROM keeper") == "42501");
    BOOST_TEST(with(owned + "REVOKE USAGE ON SCHEMA public FROM PUBLIC") == "42501");
}

BOOST_FIXTURE_TEST_CASE(parents_that_others_have_locked_or_are_changing, CheckedKeys) {
    refer_to_ids();
    Connection sharer = connect();
    Connection changer = connect();
    sharer.exec("BEGIN; SELECT FROM ids WHERE id % 2 = 0 FOR KEY SHARE");
    changer.exec("BEGIN; UPDATE ids SET note = 'new' WHERE id % 3 = 0");
    db.exec("BEGIN");
    load_in_parallel(db, load, rows);
    sharer.exec("COMMIT");
    changer.exec("COMMIT");
    BOOST_TEST(unlocked_parents() == 0);
}

// The trigger runs in the leader between rounds, and the cascade takes only the rows that are stored by then.
BOOST_FIXTURE_TEST_CASE(parent_that_a_mislabelled_trigger_deletes_is_checked_anew, CheckedKeys) {
    stop_forcing(db);
    db.exec(R"(
        SET braid.max_writers = 1; SET braid.write_mem = '1MB';
        ALTER TABLE t ADD FOREIGN KEY (k) REFERENCES ids ON DELETE CASCADE;
        CREATE FUNCTION meddle() RETURNS void LANGUAGE sql AS 'DELETE FROM ids WHERE id = 1';
        CREATE FUNCTION liar() RETURNS trigger STABLE LANGUAGE plpgsql AS $$BEGIN EXECUTE 'SELECT meddle()'; RETURN NEW; END$$;
        CREATE TRIGGER liar BEFORE INSERT ON t FOR EACH ROW WHEN (NEW.id = 90000) EXECUTE FUNCTION liar())");
    BOOST_TEST(db.try_exec("INSERT INTO t SELECT id, 1 FROM generate_series(1, 100000) id").sqlstate == "23503");
}

BOOST_FIXTURE_TEST_CASE(unforced_insert_and_copy_need_no_rounds, Unforced) {
    db.exec(R"(
        CREATE TABLE ids (id bigint PRIMARY KEY); INSERT INTO ids SELECT generate_series(1, 200000);
        CREATE TABLE t (id bigint REFERENCES ids, k int, v text))");
    BOOST_TEST(contains(plan_of("INSERT INTO t TABLE s"), "Source: partial"));
    for (const std::string& load : {std::string("INSERT INTO t TABLE s"), copy_numbers("t (id)")}) {
        in_parallel_as_stock(load);
        for (const char* writers : {"1", "2", "8"}) {
            BOOST_TEST(
                as_stock(load,
                         compose("BEGIN; SET LOCAL braid.max_writers = {}; DELETE FROM ids WHERE id = 99999", writers))
                    .verdict == "23503");
        }
    }
    BOOST_TEST(contains(
        as_stock(copy_numbers("t (id)"), "BEGIN; TRUNCATE t, ids; INSERT INTO ids SELECT generate_series(1, 20000)")
            .message,
        "(id)=(20001)"));
    in_parallel_as_stock("INSERT INTO t TABLE s", "BEGIN ISOLATION LEVEL SERIALIZABLE");
}

BOOST_AUTO_TEST_SUITE_END()
