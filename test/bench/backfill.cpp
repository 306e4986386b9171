#include "bench/backfill.hpp"

#include <array>
#include <stdexcept>
#include <thread>

#include "bench/database.hpp"
#include "bench/process_usage.hpp"
#include "bench/tables.hpp"

namespace bench {
namespace {

using support::Connection;

const std::string keyset_loop = R"(
    ALTER TABLE hot ADD PRIMARY KEY (id);
    CREATE PROCEDURE keyset_loop(size int) LANGUAGE plpgsql AS $$
    DECLARE
        last bigint := 0;
    BEGIN
        WHILE last IS NOT NULL LOOP
            WITH copied AS (INSERT INTO t SELECT * FROM hot WHERE id > last ORDER BY id LIMIT size RETURNING id)
            SELECT max(id) INTO last FROM copied;
            COMMIT;
        END LOOP;
    END $$;)";

const std::string drop_job = "SELECT braid.backfill_drop(job) FROM braid.backfill_progress;";

// A job keeps the settings of the session that adds its stream.
void start_job(Connection& session, int batch_rows) {
    session.exec("RESET ALL; SELECT braid.backfill_create('j'), braid.backfill_add('j', 'hot', 't', batch_rows => " +
                 std::to_string(batch_rows) + "), braid.backfill_start('j', workers => 2)");
}

// In a run of its own, because watching takes time. Returns the time of the last tenth over that of the second.
double watch_job(Connection& session, int batch_rows, std::int64_t rows, double& worker_bytes) {
    start_job(session, batch_rows);
    Series tenths;
    for (int tenth = 1; tenth <= 10; ++tenth) {
        tenths.push_back(seconds_of([&] {
            while (session.integer("SELECT coalesce(sum(rows_done), 0) FROM braid.backfill_batches") <
                   rows * tenth / 10) {
                std::this_thread::sleep_for(std::chrono::milliseconds(2));
            }
        }));
        for (const std::string& pid :
             session.column("SELECT pid FROM pg_stat_activity WHERE backend_type = 'pg_braid backfill'")) {
            worker_bytes = std::max(worker_bytes, private_bytes_of(std::stoi(pid)));
        }
    }
    return tenths.back() / tenths[1];
}

BackfillResult measure_job(const support::Cluster& cluster, int batch_rows, double target, const Options& options) {
    Connection session = open_session(cluster);
    const auto prepare = [&] {
        session.exec(drop_job + "DROP TABLE IF EXISTS t;" + stock_settings(session));
        session.exec(target_like("hot"));
        session.exec("CHECKPOINT");
    };
    BackfillResult result{"copy, " + std::to_string(batch_rows) + " rows a batch", target};
    const std::string loop = "CALL keyset_loop(" + std::to_string(batch_rows) + ")";
    prepare();
    session.exec(loop);
    const std::vector<support::Row> expected = target_fingerprint(session);
    Series drift;
    Series drift_beside_old_snapshot;
    for (std::int64_t round = 0; round < options.pairs; ++round) {
        prepare();
        drift.push_back(watch_job(session, batch_rows, options.rows, result.worker_bytes));
        if (round == 0 && target_fingerprint(session) != expected) {
            throw std::runtime_error("the job's rows differ from the loop's");
        }
        prepare();
        Connection report = open_session(cluster);
        report.exec("BEGIN ISOLATION LEVEL REPEATABLE READ; SELECT");
        drift_beside_old_snapshot.push_back(watch_job(session, batch_rows, options.rows, result.worker_bytes));
        report.exec("COMMIT");

        prepare();
        result.usual.push_back(seconds_of([&] { session.exec(loop); }));
        prepare();
        result.job.push_back(seconds_of([&] {
            start_job(session, batch_rows);
            session.exec("CALL braid.backfill_wait('j')");
        }));
    }
    result.late_over_early = median(drift);
    result.late_over_early_beside_old_snapshot = median(drift_beside_old_snapshot);
    return result;
}

// Prepared statements, each a transaction of its own, on a table with a mirror and on its twin without one.
std::vector<BackfillResult> measure_mirror(const support::Cluster& cluster, const Options& options) {
    constexpr int writes = 3000;
    Connection session = open_session(cluster);
    session.exec(drop_job + R"(DROP TABLE t;
        CREATE TABLE plain (LIKE hot INCLUDING ALL); CREATE TABLE mirrored (LIKE hot INCLUDING ALL);)" +
                 target_like("hot") + R"(ALTER TABLE t ADD PRIMARY KEY (id, p);
        SELECT braid.backfill_create('j'), braid.backfill_mirror('j', 'mirrored', 't'))");
    const std::array<std::string, 3> commands{"INSERT INTO % VALUES ($1::int, $1::int & 31, 7, now(), 1, 'a note')",
                                              "UPDATE % SET v = v + 1 WHERE id = $1", "DELETE FROM % WHERE id = $1"};
    std::vector<BackfillResult> results;
    for (const std::string& command : commands) {
        results.push_back({"single-row " + command.substr(0, command.find(' ')) + " with a mirror", 0.5});
        for (const std::string table : {"plain", "mirrored"}) {
            session.prepare(table + results.back().label, std::string(command).replace(command.find('%'), 1, table));
        }
    }
    for (std::int64_t round = 0; round < options.pairs; ++round) {
        for (BackfillResult& result : results) {
            for (const std::string table : {"plain", "mirrored"}) {
                (table == "plain" ? result.usual : result.job).push_back(seconds_of([&] {
                    for (int id = 0; id < writes; ++id)
                        session.exec_prepared(table + result.label, {std::to_string(id)});
                }));
            }
        }
    }
    return results;
}

}  // namespace

std::vector<BackfillResult> measure_backfills(const support::Cluster& cluster, const Options& options) {
    make_database(cluster, hot(options.rows) + keyset_loop);
    std::vector<BackfillResult> results{measure_job(cluster, 1000, 2.0, options),
                                        measure_job(cluster, 10'000, 3.0, options)};
    std::ranges::copy(measure_mirror(cluster, options), std::back_inserter(results));
    return results;
}

}  // namespace bench
