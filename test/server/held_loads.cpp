#include "held_loads.hpp"

#include "checks.hpp"
#include "tables.hpp"

namespace {

// Early in a later round, so that batches pile up behind the workers and the leader turns to writing too.
constexpr int gate_row = 21'000;

// Waits for the gate that its first argument names, and answers 0. Unlike Gate's own function, an index may use it.
const char* const gate_function = R"(
    CREATE OR REPLACE FUNCTION compare_at_gate(bigint, bigint) RETURNS int LANGUAGE internal IMMUTABLE STRICT
        PARALLEL SAFE AS 'pg_advisory_xact_lock_shared_int8')";

// Whoever writes a row computes its key.
const char* const gated_writing = "CREATE INDEX ON t ((CASE WHEN id >= {} THEN compare_at_gate({}, id) END))";

// A build compares keys, and 0 is the right answer for a constant column. With little memory the leader starts to sort
// early in the scan, and leaves the rest of that to the build's worker.
const char* const gated_build = R"(
    DROP OPERATOR FAMILY IF EXISTS gated_ops USING btree;
    CREATE OPERATOR CLASS gated_ops FOR TYPE bigint USING btree AS
        OPERATOR 1 <, OPERATOR 2 <=, OPERATOR 3 =, OPERATOR 4 >=, OPERATOR 5 >, FUNCTION 1 compare_at_gate(bigint, bigint);
    ALTER TABLE t ADD gate bigint DEFAULT {};
    CREATE INDEX gated ON t0 (gate gated_ops);
    ALTER TABLE t0 SET (parallel_workers = 1))";

std::string file_of_gated_index(Connection& db) { return db.text("SELECT pg_relation_filenode('gated')"); }

}  // namespace

const std::vector<LoadKind>& load_kinds() {
    static const std::vector<LoadKind> kinds = {
        {.name = "a plain load"},
        {.name = "rounds for an identity column",
         .setup = "ALTER TABLE t ADD n bigint NOT NULL; ALTER TABLE t ALTER n ADD GENERATED ALWAYS AS IDENTITY"},
        {.name = "rounds for a foreign key",
         .setup = "CREATE TABLE keys (k int PRIMARY KEY); INSERT INTO keys VALUES (0), (1), (2), (3);"
                  "ALTER TABLE t ADD FOREIGN KEY (k) REFERENCES keys"},
        {.name = "ON CONFLICT DO NOTHING", .clause = " ON CONFLICT DO NOTHING"},
        {.name = "a reload's index build", .is_reload = true},
    };
    return kinds;
}

HeldLoad::HeldLoad(Server& server, const LoadKind& kind)
    : server_(server),
      kind_(kind),
      gate_(std::in_place, server, gate_row),
      watcher_(server, server.db),
      leader_pid_(server.db.backend_pid()) {
    Connection& db = server.db;
    db.exec("DROP TABLE IF EXISTS t, keys");
    create_target(db);
    db.exec(gate_function);
    db.exec(kind.is_reload ? compose(gated_build, gate_row) : compose(gated_writing, gate_row, gate_row));
    db.exec(compose("{}; INSERT INTO t (id, k, v) SELECT * FROM s WHERE id <= 3", kind.setup));
    // Rows that are there already. They stand in the way only of a load that skips conflicts.
    if (*kind.clause == '\0') db.exec("UPDATE t SET id = -id");
    rows_before_ = checksum(db, "t");

    start();
    watcher_.wait_until_stalled_with_workers();
}

// An idle worker may be leaving of its own accord, so this prefers one that waits at the gate.
void HeldLoad::terminate_a_worker() {
    watcher_.observer.exec(
        compose("SELECT pg_terminate_backend(pid) FROM (SELECT pid FROM pg_stat_activity WHERE leader_pid = {} "
                "ORDER BY wait_event = 'advisory' DESC NULLS LAST LIMIT 1) victim",
                leader_pid_));
}

void HeldLoad::terminate_the_leader() {
    watcher_.observer.exec(compose("SELECT pg_terminate_backend({})", leader_pid_));
}

void HeldLoad::checkpoint() { watcher_.observer.exec("CHECKPOINT"); }

void HeldLoad::check_table_is_as_before() {
    gate_.reset();
    BOOST_TEST(checksum(server_.db, "t") == rows_before_);
    check_integrity(server_.db, "t");
}

void HeldLoad::check_load_now_succeeds() {
    Connection& db = server_.db;
    start();
    const Outcome outcome = db.wait();
    BOOST_TEST_REQUIRE(outcome.ok(), outcome.message);
    BOOST_TEST(db.text("SELECT fallback_reasons FROM braid.last_write()") == "{}");
    if (kind_.is_reload) BOOST_TEST(file_of_gated_index(db) != index_file_, "the index was not built afterwards");
    db.exec("COMMIT");
    BOOST_TEST(checksum(db, "(SELECT id, k, v FROM t WHERE id > 0)") == checksum(db, "s"));
    check_integrity(db, "t");
}

void HeldLoad::start() {
    Connection& db = server_.db;
    stop_forcing(db);
    db.exec("SET braid.write_mem = '2MB'; BEGIN");
    if (kind_.is_reload) {
        db.exec("SET LOCAL maintenance_work_mem = '1MB'; TRUNCATE t");
        index_file_ = file_of_gated_index(db);
    }
    db.send(compose("INSERT INTO t (id, k, v) SELECT * FROM s{}", kind_.clause));
}
