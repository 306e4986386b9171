// A load leaves other sessions their cache, their shared memory and their share of the lock table.
#include "fixtures/checks.hpp"
#include "fixtures/pause.hpp"
#include "fixtures/unforced.hpp"

#include <sched.h>
#include <sys/mount.h>
#include <sys/wait.h>
#include <unistd.h>
#include <fstream>

namespace {

// Gives this process a /dev/shm of its own, as large as a container's.
bool mount_small_shared_memory() {
    const std::string users = compose("{} {} 1", getuid(), getuid());
    const std::string groups = compose("{} {} 1", getgid(), getgid());
    if (unshare(CLONE_NEWUSER | CLONE_NEWNS) != 0) return false;
    std::ofstream("/proc/self/setgroups") << "deny";
    std::ofstream("/proc/self/uid_map") << users;
    std::ofstream("/proc/self/gid_map") << groups;
    return mount("tmpfs", "/dev/shm", "tmpfs", 0, "size=64m") == 0;
}

boost::test_tools::assertion_result can_mount(boost::unit_test::test_unit_id) {
    const pid_t child = fork();
    if (child == 0) _exit(mount_small_shared_memory() ? 0 : 1);
    return support::reap(child);
}

struct InContainer : Unforced {
    InContainer()
        : Unforced(Settings{{"max_worker_processes", "20"}, {"max_parallel_workers", "20"}},
                   [] { mount_small_shared_memory(); }) {
        db.exec("CREATE TABLE t (LIKE s)");
    }
};

struct SmallCache : Unforced {
    SmallCache() : Unforced(Settings{{"shared_buffers", "16MB"}}) {}
};

}  // namespace

BOOST_AUTO_TEST_SUITE(other_sessions)

BOOST_FIXTURE_TEST_CASE(copy_of_ten_times_the_cache_leaves_a_cached_table_there, SmallCache) {
    db.exec("CREATE EXTENSION pg_buffercache; CREATE TABLE busy AS SELECT * FROM s WHERE id <= 50000");
    db.exec("VACUUM busy");
    const auto cached = [&] {
        return count_rows(db, "pg_buffercache WHERE relfilenode = pg_relation_filenode('busy')");
    };
    const std::string table = "CREATE TABLE t (id int, pad text DEFAULT repeat('x', 800))";
    const std::string partitions =
        " PARTITION BY HASH (id); CREATE TABLE t0 PARTITION OF t FOR VALUES WITH (MODULUS 2, REMAINDER 0);"
        "CREATE TABLE t1 PARTITION OF t FOR VALUES WITH (MODULUS 2, REMAINDER 1)";
    for (const std::string& target :
         {table, table + partitions, table + "; ALTER TABLE t ADD number serial",
          table + "; CREATE INDEX ON t (id) WHERE id < 0; ALTER TABLE t ADD k int REFERENCES kinds"}) {
        BOOST_TEST_CONTEXT(target) {
            db.exec("DROP TABLE IF EXISTS t, kinds; CREATE TABLE kinds (k int PRIMARY KEY)");
            db.exec(target);
            db.exec("SET parallel_leader_participation = off; SET braid.write_mem = '4MB'");
            for (int scan = 0; scan < 3; ++scan) count_rows(db, "busy");
            const std::int64_t before = cached();
            BOOST_TEST(before > 450);
            db.exec(copy_numbers("t (id)"));
            check_workers_wrote(db, 200'000);
            BOOST_TEST(cached() >= before * 8 / 10);
        }
    }
}

BOOST_FIXTURE_TEST_CASE(six_loads_leave_room_for_a_parallel_join_in_64_megabytes, InContainer,
                        *boost::unit_test::precondition(can_mount)) {
    Gate gate(*this, 100'000);
    std::vector<Connection> loaders;
    for (int load = 0; load < 6; ++load) {
        Connection& loader = loaders.emplace_back(connect());
        loader.exec("SET parallel_leader_participation = off");
        loader.send("INSERT INTO t SELECT * FROM s WHERE " + gate.condition());
        LoadWatcher(*this, loader).wait_until_stalled_with_workers();
    }
    db.exec("SET braid.enable_exchange = off; SET work_mem = '16MB'; SET parallel_setup_cost = 0");
    const std::string join = "SELECT count(a.v || b.v) FROM s a JOIN s b USING (id)";
    BOOST_TEST(contains(plan_of(join), "Parallel Hash"));
    BOOST_TEST(db.integer(join) == rows);
    gate.open();
    for (Connection& loader : loaders) {
        BOOST_TEST(loader.wait().message == "");
        check_workers_wrote(loader, rows);
    }
}

BOOST_FIXTURE_TEST_CASE(leader_writes_alone_when_shared_memory_is_nearly_used_up, InContainer,
                        *boost::unit_test::precondition(can_mount)) {
    db.exec("COPY (SELECT) TO PROGRAM 'head -c 40000000 /dev/zero >/dev/shm/filler; cat'");
    for (const std::string& load : {copy_numbers("t (id)"), std::string("INSERT INTO t TABLE s")}) {
        BOOST_TEST(as_stock(load, "BEGIN; SET LOCAL parallel_leader_participation = off").worker_rows == 0);
    }
    db.exec("COPY (SELECT) TO PROGRAM 'rm /dev/shm/filler; cat'");
    in_parallel_as_stock(copy_numbers("t (id)"));
}

BOOST_FIXTURE_TEST_CASE(load_takes_hardly_more_locks_than_stock, Unforced) {
    db.exec(
        "CREATE TABLE t (LIKE s INCLUDING STORAGE) PARTITION BY HASH (id); CREATE INDEX ON t (id);"
        "CREATE INDEX ON t (k); CREATE INDEX ON t (left(v, 5))");
    for (int leaf = 0; leaf < 100; ++leaf)
        db.exec(compose("CREATE TABLE t{} PARTITION OF t FOR VALUES WITH (MODULUS 100, REMAINDER {})", leaf, leaf));
    db.exec("SET braid.write_routing = round_robin; SET braid.write_mem = '1MB'; SET braid.max_writers = 4");
    std::vector<std::int64_t> locks;
    for (const bool on_braid : {false, true}) {
        Gate gate(*this, 30'000);
        LoadWatcher watcher(*this, db);
        db.send(
            compose("SET braid.enable_write = {}; INSERT INTO t SELECT id, k, repeat(v, CASE WHEN id % 10 = 0 "
                    "THEN 100 ELSE 1 END) FROM s WHERE id <= 31000 AND {}",
                    on_braid, gate.condition()));
        on_braid ? watcher.wait_until_stalled_with_workers() : watcher.wait_until_stalled();
        locks.push_back(count_rows(watcher.observer, "pg_locks"));
        gate.open();
        BOOST_TEST(db.wait().message == "");
    }
    check_workers_wrote(db, 31'000);
    BOOST_TEST(locks[0] > 600);
    BOOST_TEST(locks[1] <= locks[0] + 30);
}

BOOST_AUTO_TEST_CASE(source_with_many_partitions_is_not_locked_by_every_worker) {
    Unforced server(Settings{{"max_locks_per_transaction", "10"}, {"max_connections", "10"}});
    Connection& db = server.db;
    db.exec("CREATE TABLE t (LIKE s); CREATE TABLE parts (LIKE s) PARTITION BY HASH (id)");
    for (int leaf = 0; leaf < 100; ++leaf)
        db.exec(compose("CREATE TABLE p{} PARTITION OF parts FOR VALUES WITH (MODULUS 100, REMAINDER {})", leaf, leaf));
    db.exec("INSERT INTO parts TABLE s; ANALYZE parts; SET min_parallel_table_scan_size = 0");
    BOOST_TEST(contains(server.plan_of("INSERT INTO t TABLE s"), "Source: partial"));
    BOOST_TEST(contains(server.plan_of("INSERT INTO t TABLE parts"), "Source: serial"));
    server.in_parallel_as_stock("INSERT INTO t TABLE parts");
}

BOOST_AUTO_TEST_SUITE_END()
