#include "bench/bulk.hpp"

#include <algorithm>
#include <future>
#include <stdexcept>

#include "bench/database.hpp"
#include "bench/process_usage.hpp"

namespace bench {
namespace {

using support::Connection;

const std::string last_write = "SELECT * FROM (TABLE braid.recent_writes ORDER BY id DESC LIMIT 1) w";

std::vector<Way> ways_to_time(const BulkCase& workload, const Options& options) {
    std::vector<Way> ways{Way::stock, Way::braid};
    if (options.quick) return ways;
    if (workload.load ? workload.can_be_split : !workload.source.empty() || !workload.halves.empty())
        ways.push_back(Way::split);
    if (workload.compare_routing) ways.insert(ways.end(), {Way::pinned, Way::round_robin, Way::one_writer});
    return ways;
}

void configure(Connection& session, Way way) {
    session.exec("RESET ALL");
    if (way == Way::stock || way == Way::split) session.exec(stock_settings(session));
    if (way == Way::pinned) session.exec("SET braid.write_routing = pinned");
    if (way == Way::round_robin) session.exec("SET braid.write_routing = round_robin");
    if (way == Way::one_writer) session.exec("SET braid.max_writers = 1");
}

std::string with_condition(std::string statement, const std::string& condition) {
    return statement.insert(std::min(statement.find(" ON CONFLICT"), statement.size()), " WHERE " + condition);
}

class BulkRunner {
public:
    BulkRunner(const support::Cluster& cluster, const BulkCase& workload)
        : cluster_(cluster), workload_(workload), session_(connect()), second_session_(connect()) {
        configure(second_session_, Way::split);
    }

    // The warm-up round. Returns the number of rows.
    std::int64_t check_results(const std::vector<Way>& ways) {
        const std::string loosely =
            workload_.compared_when_split.empty() ? workload_.compared : workload_.compared_when_split;
        std::map<std::string, std::vector<support::Row>> expected;
        for (const Way way : ways) {
            Runs discarded;
            run(way, discarded);
            if (way == Way::stock) {
                for (const std::string& part : {workload_.compared, loosely})
                    expected[part] = target_fingerprint(session_, part);
            } else if (const std::string& part = way == Way::split ? loosely : workload_.compared;
                       target_fingerprint(session_, part) != expected[part]) {
                throw std::runtime_error("the rows written differ from stock's");
            }
        }
        return session_.integer("SELECT count(*) FROM t");
    }

    void run(Way way, Runs& runs) {
        prepare(session_, way);
        const std::string wal_position = "SELECT pg_current_wal_insert_lsn() - '0/0'";
        const double wal_before = session_.real(wal_position);
        runs.seconds.push_back(way == Way::split ? time_split() : seconds_of([&] { load(session_); }));
        if (way == Way::braid)
            has_had_workers_ |= session_.boolean("SELECT EXISTS (" + last_write + " WHERE worker_rows > 0)");
        runs.wal_bytes.push_back(session_.real(wal_position) - wal_before);
        runs.table_bytes.push_back(target_size("pg_table_size"));
        runs.total_bytes.push_back(target_size("pg_total_relation_size"));
    }

    // In some run, since the leader can finish a short load before any worker has started.
    void require_workers() {
        if (has_had_workers_) return;
        throw std::runtime_error("no worker wrote a row (is ROWS too small?); the last bulk write is " +
                                 session_.text("SELECT json_agg(w) FROM (" + last_write + ") w"));
    }

    Resources measure_resources(bool of_stock_too) {
        const ProcessUsage braid = usage_of(Way::braid);
        return {peak_buffered_bytes(), of_stock_too ? usage_of(Way::stock).peak_private_bytes : 0,
                braid.peak_private_bytes, braid.serial_share};
    }

private:
    Connection connect() const {
        Connection session = open_session(cluster_);
        if (!workload_.session_setup.empty()) {
            session.exec(workload_.session_setup);
            session.exec("VACUUM (FREEZE, ANALYZE) " + workload_.source);
        }
        return session;
    }

    void prepare(Connection& writer, Way way) {
        // Two transactions, because dropping and making 1,024 partitions in one can fill the default lock table.
        writer.exec(workload_.drop_target);
        writer.exec(workload_.make_target);
        if (workload_.is_filled) writer.exec("VACUUM (FREEZE, ANALYZE)");
        configure(writer, way);
        session_.exec("CHECKPOINT");
    }

    void load(Connection& writer) {
        workload_.load ? workload_.load(writer, Part::whole) : void(writer.exec(workload_.statement));
    }

    void load_halves() {
        auto second = std::async(std::launch::async, [&] { workload_.load(second_session_, Part::second_half); });
        workload_.load(session_, Part::first_half);
        second.get();
    }

    // A range of ctids lets each session read only its own half of the source.
    std::vector<std::string> halves_of_source() {
        const std::string middle =
            session_.text("SELECT format('''(%s,0)''', pg_relation_size('" + workload_.source + "') / 8192 / 2)");
        return {with_condition(workload_.statement, "ctid < " + middle),
                with_condition(workload_.statement, "ctid >= " + middle)};
    }

    double time_split() {
        if (workload_.load) return seconds_of([&] { load_halves(); });
        const std::vector<std::string> halves = workload_.halves.empty() ? halves_of_source() : workload_.halves;
        return seconds_of([&] {
            second_session_.send(halves[1]);
            session_.exec(halves[0]);
            const support::Outcome outcome = second_session_.wait();
            if (!outcome.ok()) throw support::SqlError(outcome, workload_.statement);
        });
    }

    double target_size(const std::string& function) {
        return session_.real("SELECT sum(" + function +
                             "(relid)) FROM (SELECT relid FROM pg_partition_tree('t') UNION SELECT 't') parts");
    }

    // In a new session, which has kept no memory from earlier runs.
    ProcessUsage usage_of(Way way) {
        Connection fresh = connect();
        prepare(fresh, way);
        return run_sampled(fresh, [&] { load(fresh); });
    }

    double peak_buffered_bytes() {
        if (workload_.load || workload_.statement.starts_with("REFRESH")) return 0;  // These have no EXPLAIN.
        prepare(session_, Way::braid);
        std::string explain = workload_.statement;
        explain.insert(explain.find(';') + 1, "EXPLAIN (ANALYZE, TIMING OFF, FORMAT JSON) ");
        const std::string plan = session_.text(explain);
        const std::string key = "\"Peak Buffered Bytes\":";
        const std::size_t position = plan.find(key);
        if (position == std::string::npos) throw std::runtime_error("the plan lacks " + key + "\n" + plan);
        return std::stod(plan.substr(position + key.size()));
    }

    const support::Cluster& cluster_;
    const BulkCase& workload_;
    Connection session_;
    Connection second_session_;
    bool has_had_workers_ = false;
};

}  // namespace

BulkResult measure(const support::Cluster& cluster, const BulkCase& workload, const Options& options) {
    make_database(cluster, workload.setup);
    BulkRunner runner(cluster, workload);
    const std::vector<Way> ways = ways_to_time(workload, options);
    BulkResult result{workload, runner.check_results(ways), {}, {}};
    if (workload.target_on_18 > 0 && cluster.connect().major_version() >= 18)
        result.workload.target = workload.target_on_18;
    for (std::int64_t round = 0; round < options.pairs; ++round) {
        for (const Way way : ways) runner.run(way, result.runs[way]);
    }
    if (workload.needs_workers) runner.require_workers();
    result.resources = runner.measure_resources(!options.quick);
    return result;
}

}  // namespace bench
