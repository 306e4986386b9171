// A foreign key that writers cannot check is checked once for each distinct value, wherever that is provably enough.
#include "fixtures/checks.hpp"
#include "fixtures/oracle.hpp"

namespace {

struct Keys : SeveralRounds {
    Keys() {
        db.exec(
            "CREATE TABLE names (v text PRIMARY KEY) PARTITION BY LIST (v); CREATE TABLE all_names PARTITION OF names "
            "DEFAULT;"
            "INSERT INTO names SELECT DISTINCT v FROM s");
    }

    void add_key(const std::string& options = "") {
        db.exec("ALTER TABLE t ADD CONSTRAINT known FOREIGN KEY (v) REFERENCES names " + options);
    }

    // Leaves the key v7 without a parent. Its first row has id 7.
    static constexpr const char* lose_parent = "DELETE FROM names WHERE v = 'v7';";
};

}  // namespace

BOOST_FIXTURE_TEST_SUITE(foreign_keys, Keys)

BOOST_AUTO_TEST_CASE(each_distinct_key_is_checked_once_across_leaves_and_rounds) {
    add_key();
    BOOST_TEST(checks_of("known", load) == 50);
    BOOST_TEST(as_stock({.before = lose_parent, .load = load}) == "23503");
    BOOST_TEST(as_stock({.before = "UPDATE s SET v = 'last' WHERE id = 18000", .load = load}) == "23503");
    BOOST_TEST(as_stock({.before = "UPDATE s SET v = 'new' WHERE k = 1; INSERT INTO names VALUES ('new')",
                         .load = load}) == all_rows);
    BOOST_TEST(as_stock({.before = std::string(lose_parent) + "SET LOCAL session_replication_role = replica",
                         .load = load}) == all_rows);
}

BOOST_AUTO_TEST_CASE(composite_key_to_a_partitioned_table_from_a_leaf_with_another_layout) {
    db.exec(R"(
        CREATE TABLE pairs (k int, v text, PRIMARY KEY (k, v)) PARTITION BY HASH (v);
        CREATE TABLE pairs0 PARTITION OF pairs FOR VALUES WITH (MODULUS 2, REMAINDER 0);
        CREATE TABLE pairs1 PARTITION OF pairs FOR VALUES WITH (MODULUS 2, REMAINDER 1);
        INSERT INTO pairs SELECT DISTINCT k, v FROM s;
        DROP TABLE t1;
        CREATE TABLE t1 (v text, k int NOT NULL, id bigint NOT NULL);
        ALTER TABLE t ATTACH PARTITION t1 FOR VALUES IN (1);
        ALTER TABLE t ADD CONSTRAINT paired FOREIGN KEY (k, v) REFERENCES pairs MATCH FULL)");
    BOOST_TEST(checks_of("paired", load) == 100);
    BOOST_TEST(as_stock({.before = "DELETE FROM pairs WHERE (k, v) = (1, 'v7')", .load = load}) == "23503");
    BOOST_TEST(as_stock({.before = "UPDATE s SET v = NULL WHERE id = 9001", .load = load}) == "23503");
}

BOOST_AUTO_TEST_CASE(equal_values_of_two_keys_are_checked_for_both) {
    add_key();
    db.exec("CREATE TABLE others AS SELECT * FROM names WHERE v <> 'v7'; ALTER TABLE others ADD PRIMARY KEY (v)");
    BOOST_TEST(as_stock({.before = "ALTER TABLE t ADD FOREIGN KEY (v) REFERENCES others", .load = load}) == "23503");
}

// These are also more keys than fit in memory.
BOOST_AUTO_TEST_CASE(rows_may_refer_to_later_rows_of_the_same_load) {
    db.exec("CREATE TABLE tree (id bigint PRIMARY KEY, parent bigint REFERENCES tree)");
    const std::string insert = "INSERT INTO tree SELECT id, 18000 - id / 8 FROM s";
    BOOST_TEST(as_stock({.load = insert, .observe = "TABLE tree ORDER BY id"}) == all_rows);
    BOOST_TEST(as_stock({.load = insert + " WHERE id <> 15800"}) == "23503");
}

BOOST_AUTO_TEST_CASE(deferred_check_outlives_the_first_row_of_its_key) {
    add_key("DEFERRABLE");
    const std::string deferred = std::string(lose_parent) + "SET CONSTRAINTS ALL DEFERRED";
    const auto then = [&](const std::string& change) {
        return as_stock({.before = deferred, .load = load, .observe = change + "; SET CONSTRAINTS ALL IMMEDIATE"});
    };
    BOOST_TEST(then("DELETE FROM t WHERE id = 7") == "23503");
    BOOST_TEST(then("INSERT INTO names VALUES ('v7')") == all_rows);
}

// Triggers fire in the order of their names, so this one comes before the check.
BOOST_AUTO_TEST_CASE(after_trigger_may_delete_the_first_row_of_a_key) {
    add_key();
    db.exec(R"(
        CREATE FUNCTION drop_row() RETURNS trigger LANGUAGE plpgsql
        AS $$BEGIN DELETE FROM t WHERE id = NEW.id; RETURN NULL; END$$;
        CREATE TRIGGER "Drop" AFTER INSERT ON t FOR EACH ROW WHEN (NEW.id = 7) EXECUTE FUNCTION drop_row())");
    BOOST_TEST(as_stock({.before = lose_parent, .load = load}) == "23503");
}

// The statement trigger leaves the command id unused, and an SQL function does not advance it after its last write.
BOOST_AUTO_TEST_CASE(mislabelled_trigger_cannot_smuggle_in_an_orphan) {
    add_key();
    db.exec(lose_parent);
    db.exec(R"(
        CREATE FUNCTION meddle() RETURNS void LANGUAGE sql AS '';
        CREATE FUNCTION liar() RETURNS trigger STABLE LANGUAGE plpgsql AS $$BEGIN EXECUTE 'SELECT meddle()'; RETURN NEW; END$$;
        CREATE TRIGGER liar BEFORE INSERT ON t FOR EACH ROW WHEN (NEW.id = 18000) EXECUTE FUNCTION liar();
        CREATE FUNCTION look() RETURNS trigger LANGUAGE plpgsql AS $$BEGIN PERFORM FROM names; RETURN NULL; END$$;
        CREATE TRIGGER look BEFORE INSERT ON t EXECUTE FUNCTION look())");
    for (const char* change : {"DELETE FROM t WHERE id = 7", "UPDATE t SET v = 'v8' WHERE id = 7"}) {
        BOOST_TEST_CONTEXT(change) {
            db.exec(compose("CREATE OR REPLACE FUNCTION meddle() RETURNS void LANGUAGE sql AS $${}$$", change));
            // Free space in the page lets the update stay in the row's chain.
            db.exec("TRUNCATE t; ALTER TABLE t3 SET (fillfactor = 50)");
            BOOST_TEST(db.try_exec(load).sqlstate == "27000");
            BOOST_TEST(count_rows(db, "t") == 0);
        }
    }
}

BOOST_AUTO_TEST_SUITE_END()
