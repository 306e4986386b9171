// However a load is stopped, and whatever it is waiting for, it ends and leaves nothing behind.
#include "fixtures/checks.hpp"
#include "fixtures/fixture.hpp"
#include "fixtures/held_loads.hpp"
#include "fixtures/pause.hpp"
#include "fixtures/tables.hpp"

#include <algorithm>
#include <filesystem>
#include <optional>
#include <set>

namespace {

// Several times braid.write_mem, so that a producer whose writers are stuck must wait for room.
constexpr int rows = 40'000;

// A load, and what another session does to stall it. Without a blocker, the source stops at a gate.
struct Stall {
    const char* name;
    const char* source;
    int writers;
    const char* blocker;
};

const char* const partial = "s";
const char* const serial = "(SELECT * FROM s LIMIT 1000000) s";

const Stall stalls[] = {
    {"workers wait for rows", serial, 3, nullptr},
    {"every producer waits in its source", partial, 3, nullptr},
    {"the leader waits for room", serial, 2, "INSERT INTO t SELECT * FROM s WHERE id = 100"},
    {"the leader waits for the last batch", serial, 3, "INSERT INTO t SELECT * FROM s WHERE id = 39999"},
    {"a producing worker waits for a key", partial, 3, "INSERT INTO t SELECT * FROM s WHERE id = 100"},
    {"a leaf is locked, serial source", serial, 3, "LOCK t3 IN SHARE MODE"},
    {"a leaf is locked, partial source", partial, 3, "LOCK t3 IN SHARE MODE"},
};

// With mmap, each shared memory segment is a file in this cluster's own directory.
struct Interruptible : Server {
    Interruptible() : Server(Settings{{"dynamic_shared_memory_type", "mmap"}}) {
        create_target(db);
        create_source(db, rows, "CASE WHEN id < 6000 THEN id % 3 ELSE id % 4 END", "repeat(md5(id::text), 3)");
        load_a_little();
    }

    // Also gives the session the segment that it keeps from its first parallel statement on.
    void load_a_little() {
        load_in_parallel(db, "INSERT INTO t SELECT * FROM s WHERE id <= 1000", 1000);
        db.exec("TRUNCATE t");
    }

    std::set<std::string> segments() const {
        std::set<std::string> names;
        for (const auto& file : std::filesystem::directory_iterator(cluster->data_directory() / "pg_dynshmem"))
            names.insert(file.path().filename());
        return names;
    }

    // Starts the load, calls `interrupt` with a watcher, and returns how the load ended, with the stall still in place.
    template <typename Interrupt>
    Outcome interrupted(const Stall& stall, Interrupt interrupt) {
        std::optional<Gate> gate;
        Connection blocker = connect();
        if (stall.blocker != nullptr)
            blocker.exec(compose("BEGIN; {}", stall.blocker));
        else
            gate.emplace(*this, 6000);

        LoadWatcher watcher(*this, db);
        db.exec(compose("SET braid.write_mem = '1MB'; SET braid.max_writers = {}", stall.writers));
        db.send(compose("INSERT INTO t SELECT * FROM {} WHERE {}", stall.source, gate ? gate->condition() : "true"));
        interrupt(watcher);
        return db.wait();
    }

    void check_nothing_leaked(const std::set<std::string>& segments_before) {
        Connection observer = connect();
        wait_until("every worker has gone", [&] {
            return count_rows(observer, "pg_stat_activity WHERE backend_type = 'parallel worker'") == 0;
        });
        wait_until("every segment of the load has gone",
                   [&] { return std::ranges::includes(segments_before, segments()); });
        BOOST_TEST(count_rows(observer, "braid.write_progress") == 0);
        wait_until("every temporary file has gone",
                   [&] { return count_rows(observer, "pg_ls_dir('base/pgsql_tmp', true, false)") == 0; });
    }

    void check_nothing_is_left(const std::set<std::string>& segments_before) {
        check_nothing_leaked(segments_before);
        Connection observer = connect();
        BOOST_TEST(count_rows(observer, "t") == 0);
    }

    template <typename Interrupt>
    void check_every_stall(const std::string& sqlstate, Interrupt interrupt) {
        for (const Stall& stall : stalls) {
            BOOST_TEST_CONTEXT(stall.name) {
                const auto segments_before = segments();
                const Outcome outcome = interrupted(stall, [&](LoadWatcher& watcher) {
                    watcher.wait_until_stalled_with_workers();
                    interrupt(watcher);
                });
                BOOST_TEST(outcome.sqlstate == sqlstate, outcome.sqlstate << " " << outcome.message);
                check_nothing_is_left(segments_before);
                if (leader_is_terminated) db = connect_forced();
                load_a_little();
            }
        }
    }

    template <typename Interrupt>
    void check_every_unforced_load(const std::string& sqlstate, Interrupt interrupt) {
        db.exec("DROP TABLE s");
        create_source(db, HeldLoad::rows);
        for (const LoadKind& kind : load_kinds()) {
            BOOST_TEST_CONTEXT(kind.name) {
                const auto segments_before = segments();
                HeldLoad load(*this, kind);
                interrupt(load);
                const Outcome outcome = db.wait();
                BOOST_TEST(outcome.sqlstate == sqlstate, outcome.sqlstate << " " << outcome.message);
                check_nothing_leaked(segments_before);
                if (leader_is_terminated)
                    db = connect();
                else
                    db.exec("ROLLBACK");
                load.check_table_is_as_before();
                load.check_load_now_succeeds();
            }
        }
    }

    bool leader_is_terminated = false;
};

}  // namespace

BOOST_FIXTURE_TEST_SUITE(interruption, Interruptible)

BOOST_AUTO_TEST_CASE(cancel_ends_a_load_in_every_wait) {
    check_every_stall("57014", [&](LoadWatcher&) { db.cancel(); });
}

BOOST_AUTO_TEST_CASE(terminating_a_worker_ends_a_load_in_every_wait) {
    check_every_stall("57P01", [](LoadWatcher& watcher) {
        // An idle worker may be leaving of its own accord, so prefer one that is stuck on a lock.
        watcher.observer.exec(
            "SELECT pg_terminate_backend(pid) FROM (SELECT pid FROM pg_stat_activity "
            "WHERE backend_type = 'parallel worker' "
            "ORDER BY wait_event_type = 'Lock' DESC NULLS LAST LIMIT 1) victim");
    });
}

BOOST_AUTO_TEST_CASE(terminating_the_leader_ends_a_load_in_every_wait) {
    leader_is_terminated = true;
    check_every_stall("57P01", [&](LoadWatcher& watcher) {
        watcher.observer.exec(compose("SELECT pg_terminate_backend({})", db.backend_pid()));
    });
}

// A session's first temporary table adds an exit callback that aborts the transaction, ahead of all older callbacks.
BOOST_AUTO_TEST_CASE(terminating_a_leader_that_is_outside_parallel_mode_ends_its_workers) {
    const Stall drawing{"the source waits for a sequence",
                        "(SELECT * FROM s WHERE CASE WHEN id < 20000 THEN 1 ELSE nextval('numbers') END > 0) s", 3,
                        "ALTER SEQUENCE numbers CACHE 2"};
    db.exec("CREATE SEQUENCE numbers");
    load_in_parallel(db, compose("INSERT INTO t SELECT * FROM {}", drawing.source), rows);
    db.exec("TRUNCATE t; CREATE TEMP TABLE later ()");
    const auto segments_before = segments();
    const Outcome outcome = interrupted(drawing, [&](LoadWatcher& watcher) {
        watcher.wait_until_stalled_with_workers();
        watcher.observer.exec(compose("SELECT pg_terminate_backend({})", db.backend_pid()));
    });
    BOOST_TEST(outcome.sqlstate == "57P01");
    check_nothing_is_left(segments_before);
}

BOOST_AUTO_TEST_CASE(cancel_ends_every_unforced_load) {
    check_every_unforced_load("57014", [&](HeldLoad&) { db.cancel(); });
}

BOOST_AUTO_TEST_CASE(terminating_a_worker_ends_every_unforced_load) {
    check_every_unforced_load("57P01", [](HeldLoad& load) { load.terminate_a_worker(); });
}

BOOST_AUTO_TEST_CASE(terminating_the_leader_ends_every_unforced_load) {
    leader_is_terminated = true;
    check_every_unforced_load("57P01", [](HeldLoad& load) { load.terminate_the_leader(); });
}

BOOST_AUTO_TEST_CASE(statement_timeout_ends_a_load_in_every_wait) {
    for (const Stall& stall : stalls) {
        BOOST_TEST_CONTEXT(stall.name) {
            const auto segments_before = segments();
            // A timeout that fires before the stall is reached proves nothing, so try again with a longer one.
            bool reached = false;
            for (int milliseconds = 200; !reached && milliseconds < 60'000; milliseconds *= 2) {
                db.exec(compose("SET statement_timeout = {}", milliseconds));
                const Outcome outcome = interrupted(stall, [&](LoadWatcher& watcher) {
                    wait_until("the load stalls or times out", [&] {
                        reached = !watcher.worker_pids().empty() && watcher.stalled();
                        return reached || !db.busy();
                    });
                });
                BOOST_TEST_REQUIRE(outcome.sqlstate == "57014");
            }
            BOOST_TEST(reached);
            check_nothing_is_left(segments_before);
            db.exec("RESET statement_timeout");
            load_a_little();
        }
    }
}

// A worker spends such a load inside the table insert, passing for a leader, and FATAL unwinds no handler.
BOOST_AUTO_TEST_CASE(worker_terminated_while_it_writes_toasted_values_exits_cleanly) {
    const auto segments_before = segments();
    for (int round = 0; round < 4; ++round) {
        Gate gate(*this, 1000);
        LoadWatcher watcher(*this, db);
        db.send("INSERT INTO t SELECT id, 0, repeat(md5(id::text), 2000) FROM generate_series(1, 1000) id WHERE " +
                gate.condition());
        wait_until("workers are writing TOAST chunks",
                   [&] { return !db.busy() || watcher.observer.integer("SELECT pg_table_size('t0')") > 1'000'000; });
        watcher.observer.exec(compose("SELECT pg_terminate_backend({})", watcher.worker_pids().at(round % 2)));
        BOOST_TEST(db.wait().sqlstate == "57P01");
        check_nothing_is_left(segments_before);
        check_integrity(db, "t");
        db.exec("TRUNCATE t");
    }
    load_a_little();
}

BOOST_AUTO_TEST_CASE(error_in_a_worker_wakes_a_leader_that_waits_for_room) {
    const auto segments_before = segments();
    Connection rival = connect();
    rival.exec("BEGIN; INSERT INTO t SELECT * FROM s WHERE id = 100");
    LoadWatcher watcher(*this, db);
    db.exec("SET braid.write_mem = '1MB'; SET braid.max_writers = 2");
    db.send(compose("INSERT INTO t SELECT * FROM {}", serial));
    watcher.wait_until_stalled_with_workers();

    rival.exec("COMMIT");
    BOOST_TEST(db.wait().sqlstate == "23505");
    BOOST_TEST(rival.exec("DELETE FROM t").tag == "DELETE 1");
    check_nothing_is_left(segments_before);
    load_a_little();
}

BOOST_AUTO_TEST_SUITE_END()
