// The leader sends the rows of postgres_fdw partitions to a second server, while workers write the local leaves.
#include "fixtures/checks.hpp"
#include "fixtures/oracle.hpp"

namespace {

struct TwoServers : SeveralRounds {
    TwoServers() {
        remote.db.exec(R"(
            CREATE TABLE shard (id bigint, k int, v text CHECK (v <> 'refused'));
            CREATE TABLE statements (n int);
            CREATE FUNCTION tally() RETURNS trigger LANGUAGE plpgsql
            AS $$BEGIN INSERT INTO public.statements VALUES (1); RETURN NULL; END$$;
            CREATE TRIGGER tally AFTER INSERT ON shard EXECUTE FUNCTION tally())");
        db.exec(compose(R"(
            CREATE EXTENSION postgres_fdw;
            CREATE SERVER remote FOREIGN DATA WRAPPER postgres_fdw
                OPTIONS (host '{}', port '{}', dbname '{}', batch_size '100');
            CREATE USER MAPPING FOR CURRENT_USER SERVER remote OPTIONS (user 'postgres');
            ALTER TABLE t DROP CONSTRAINT t_pkey;
            DROP TABLE t3;
            CREATE FOREIGN TABLE t3 PARTITION OF t FOR VALUES IN (3) SERVER remote OPTIONS (table_name 'shard'))",
                        PQhost(remote.db.handle()), PQport(remote.db.handle()), database));
    }

    void check_fails_and_leaves_no_row(const std::string& insert, const std::string& sqlstate) {
        BOOST_TEST(db.try_exec(insert).sqlstate == sqlstate);
        BOOST_TEST(count_rows(db, "t") == 0);
    }

    UnsharedServer remote;
};

}  // namespace

BOOST_FIXTURE_TEST_SUITE(foreign_partitions, TwoServers)

BOOST_AUTO_TEST_CASE(remote_rows_travel_in_batches_and_share_the_fate_of_local_ones) {
    BOOST_TEST(as_stock({.before = "CREATE SEQUENCE q", .load = "INSERT INTO t SELECT nextval('q'), k, v FROM s"}) ==
               all_rows);
    BOOST_TEST(as_stock({.load = std::string(load) + " RETURNING tableoid, *"}) == all_rows);
    check_fails_and_leaves_no_row("INSERT INTO t SELECT id, k, CASE id WHEN 9003 THEN 'refused' END FROM s", "23514");

    // With RETURNING, remote rows wait for their turn, and these are too many to wait in memory.
    db.exec("SET temp_file_limit = 0");
    check_fails_and_leaves_no_row("INSERT INTO t SELECT id, k, repeat(v, 30) FROM s RETURNING NULL", "53400");
    load_in_parallel(db, load, rows);
    BOOST_TEST(checksum(db, "t") == checksum(db, "s"));
    BOOST_TEST(count_rows(remote.db, "shard") == rows / 4);
    BOOST_TEST(count_rows(remote.db, "statements") == rows / 4 / 100);
    BOOST_TEST(db.integer("SELECT rows FROM braid.last_write_partitions() WHERE partition = 't3'::regclass") ==
               rows / 4);

    remote.cluster->stop();
    BOOST_TEST(db.try_exec(load).sqlstate.starts_with("08"));
    remote.cluster->start();
    BOOST_TEST(count_rows(db, "t") == rows);
}

BOOST_AUTO_TEST_SUITE_END()
