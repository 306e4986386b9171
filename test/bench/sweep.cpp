#include "bench/sweep.hpp"

#include <array>
#include <stdexcept>

#include "bench/database.hpp"
#include "bench/tables.hpp"
#include "support/copy_in.hpp"

namespace bench {
namespace {

using support::Connection;
using Statement = std::function<void()>;

// Short statements are repeated until there have been about this many rows, since each alone is mostly noise.
constexpr std::int64_t rows_per_point = 200'000;
constexpr std::int64_t most_pairs = 100;

std::string first_rows(std::int64_t rows) { return " FROM source WHERE id <= " + std::to_string(rows); }

Statement insert_with_right_estimate(Connection& session, std::int64_t rows) {
    session.exec("DROP TABLE IF EXISTS batch; CREATE TABLE batch AS SELECT *" + first_rows(rows));
    session.exec("VACUUM (FREEZE, ANALYZE) batch");
    return [&session] { session.exec("INSERT INTO t TABLE batch"); };
}

// The planner expects 0.5% of the table for the one, and a third of it for the other.
Statement insert_with_low_estimate(Connection& session, std::int64_t rows) {
    insert_with_right_estimate(session, rows);
    return [&session] { session.exec("INSERT INTO t SELECT * FROM batch WHERE id - id = 0"); };
}

Statement insert_with_fixed_estimate(Connection& session, std::int64_t rows) {
    const std::string statement =
        "INSERT INTO t SELECT * FROM source WHERE id > (SELECT max(id) FROM source) - " + std::to_string(rows);
    return [&session, statement] { session.exec(statement); };
}

Statement insert_from_arrays(Connection& session, std::int64_t rows) {
    const support::Row arrays =
        session.exec("SELECT array_agg(id), array_agg(p), array_agg(note)" + first_rows(rows)).rows.front();
    session.exec("DEALLOCATE ALL");
    session.prepare("arrays", "INSERT INTO t (id, p, note) SELECT * FROM unnest($1::bigint[], $2::int[], $3::text[])");
    return [&session, arrays] { session.exec_prepared("arrays", arrays); };
}

Statement copy_from_client(Connection& session, std::int64_t rows) {
    const std::string data =
        session.text("SELECT string_agg(concat_ws(',', id, p, u, ts, v, note), e'\\n')" + first_rows(rows)) + "\n";
    return [&session, data] {
        const std::string statement = "COPY t FROM STDIN (FORMAT csv)";
        const support::Outcome outcome = support::try_copy_in(session, statement, data);
        if (!outcome.ok()) throw support::SqlError(outcome, statement);
    };
}

struct Kind {
    const char* label;
    Statement (*prepare)(Connection&, std::int64_t);
};

constexpr std::array<Kind, 5> kinds{{{"INSERT", insert_with_right_estimate},
                                     {"INSERT, estimate 200 times too low", insert_with_low_estimate},
                                     {"INSERT, estimate a third of all rows", insert_with_fixed_estimate},
                                     {"unnest", insert_from_arrays},
                                     {"COPY", copy_from_client}}};

double ratio_of(Connection& session, const Statement& statement, std::int64_t pairs) {
    const std::array<std::string, 2> settings{stock_settings(session), "RESET ALL"};
    std::array<Series, 2> seconds;
    std::array<std::vector<support::Row>, 2> results;
    for (std::int64_t pair = -1; pair < pairs; ++pair) {
        // Whoever goes second finds more in cache, so the sides take turns to go first.
        for (const std::int64_t side : {pair & 1, 1 - (pair & 1)}) {
            session.exec(settings[side]);
            if (pair >= 0) {
                seconds[side].push_back(seconds_of(statement));
                continue;
            }
            session.exec("BEGIN");
            statement();
            results[side] = target_fingerprint(session);
            session.exec("ROLLBACK");
        }
    }
    if (results[0] != results[1]) throw std::runtime_error("the rows written differ from stock's");
    return median(ratios(seconds[0], seconds[1]));
}

}  // namespace

std::vector<std::int64_t> sweep_sizes(const Options& options) {
    std::vector<std::int64_t> sizes;
    for (std::int64_t rows = 10; rows <= options.rows; rows = rows % 3 == 0 ? rows / 3 * 10 : rows * 3)
        sizes.push_back(rows);
    return sizes;
}

std::vector<SweepLine> measure_sweep(const support::Cluster& cluster, int partitions, const Options& options) {
    const std::string count = std::to_string(partitions);
    make_database(cluster, hot(options.rows) + "CREATE TABLE source AS SELECT id, abs(hashint8(id) % " + count +
                               ") AS p, u, ts, v, note FROM hot; CREATE INDEX ON source (id);" +
                               target_like("source", partitions));
    Connection session = open_session(cluster);
    std::vector<SweepLine> lines;
    for (const Kind& kind : kinds) {
        SweepLine line{count + (partitions == 1 ? " partition, " : " partitions, ") + kind.label, {}};
        for (const std::int64_t rows : sweep_sizes(options)) {
            const Statement statement = kind.prepare(session, rows);
            line.ratios.push_back(
                ratio_of(session, statement,
                         std::clamp(rows_per_point / rows, options.pairs, std::max(most_pairs, options.pairs))));
            session.exec("TRUNCATE t");
            session.exec("CHECKPOINT");
        }
        lines.push_back(line);
    }
    return lines;
}

}  // namespace bench
