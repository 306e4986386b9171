#include "bench/backfill.hpp"

#include <stdexcept>
#include <thread>

#include "bench/cases.hpp"
#include "bench/database.hpp"
#include "bench/process_usage.hpp"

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

void start_job(Connection& session, int batch_rows) {
    session.exec("SELECT braid.backfill_create('j'), braid.backfill_add('j', 'hot', 't', batch_rows => " +
                 std::to_string(batch_rows) + "), braid.backfill_start('j', workers => 2)");
}

// In a run of its own, because watching takes time.
void watch_job(Connection& session, std::int64_t rows, BackfillResult& result) {
    start_job(session, result.batch_rows);
    Series tenths;
    for (int tenth = 1; tenth <= 10; ++tenth) {
        tenths.push_back(seconds_of([&] {
            while (session.integer("SELECT rows_done FROM braid.backfill_progress") < rows * tenth / 10) {
                std::this_thread::sleep_for(std::chrono::milliseconds(5));
            }
        }));
        for (const std::string& pid :
             session.column("SELECT pid FROM pg_stat_activity WHERE backend_type = 'pg_braid backfill'")) {
            result.worker_bytes = std::max(result.worker_bytes, private_bytes_of(std::stoi(pid)));
        }
    }
    result.late_over_early = tenths.back() / tenths[1];
}

}  // namespace

std::vector<BackfillResult> measure_backfills(const support::Cluster& cluster, const Options& options) {
    const BulkCase hot = bulk_cases(options.rows).front();
    make_database(cluster, hot.setup + keyset_loop);
    Connection session = open_session(cluster);
    session.exec(stock_settings(session));
    const auto prepare = [&] {
        session.exec("DROP TABLE IF EXISTS t; SELECT braid.backfill_drop(job) FROM braid.backfill_progress");
        session.exec(hot.make_target);
        session.exec("CHECKPOINT");
    };
    std::vector<BackfillResult> results{{.batch_rows = 1000}, {.batch_rows = 10'000}};
    for (BackfillResult& result : results) {
        const std::string loop = "CALL keyset_loop(" + std::to_string(result.batch_rows) + ")";
        prepare();
        session.exec(loop);
        const std::vector<support::Row> expected = target_fingerprint(session);
        prepare();
        watch_job(session, options.rows, result);
        if (target_fingerprint(session) != expected) throw std::runtime_error("the job's rows differ from the loop's");

        for (std::int64_t round = 0; round < options.pairs; ++round) {
            prepare();
            result.loop.push_back(seconds_of([&] { session.exec(loop); }));
            prepare();
            result.job.push_back(seconds_of([&] {
                start_job(session, result.batch_rows);
                session.exec("CALL braid.backfill_wait('j')");
            }));
        }
    }
    return results;
}

}  // namespace bench
