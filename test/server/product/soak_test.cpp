// Writes of every command, queries and a backfill run from several connections, beside a standby and a logical
// subscriber, while faults are injected. BRAID_FAULTS says how many and BRAID_SEED gives the seed. `make soak` sets
// BRAID_SMALL_DISK, and adds the faults that need its mounts.
#include "fixtures/checks.hpp"
#include "fixtures/fixture.hpp"
#include "support/copy_in.hpp"

#include <sys/stat.h>
#include <algorithm>
#include <csignal>
#include <fstream>
#include <future>
#include <iostream>
#include <map>
#include <optional>
#include <random>
#include <sstream>
#include <thread>

namespace {

namespace fs = std::filesystem;
using std::chrono::milliseconds;

constexpr int rows = 5000;
const std::string no_free_workers = "no free workers";

// Each leaves the rows of s in t, under the number that takes the place of #.
const std::vector<std::string> writes{
    "INSERT INTO t SELECT #, * FROM s",
    "INSERT INTO t SELECT #, id, k, '' FROM s; UPDATE t SET v = s.v FROM s WHERE load = # AND s.id = t.id",
    "INSERT INTO t SELECT #, id, (k + 1) % 5, v FROM s; UPDATE t SET k = id % 5 WHERE load = #",
    R"(INSERT INTO t SELECT #, id * sign, k, v FROM s, unnest('{1, -1}'::int[]) sign;
       DELETE FROM t WHERE load = # AND id < 0)",
    R"(INSERT INTO t SELECT #, id, k, '' FROM s WHERE id % 2 = 0;
       INSERT INTO t SELECT #, * FROM s ON CONFLICT (load, id, k) DO UPDATE SET v = excluded.v)",
    "INSERT INTO t SELECT #, * FROM s WHERE id % 2 = 0; INSERT INTO t SELECT #, * FROM s ON CONFLICT DO NOTHING",
    R"(INSERT INTO t SELECT #, id, k, '' FROM s WHERE id % 2 = 0;
       MERGE INTO t USING s ON (load, t.id) = (#, s.id)
       WHEN MATCHED THEN UPDATE SET v = s.v WHEN NOT MATCHED THEN INSERT VALUES (#, s.id, s.k, s.v))",
    R"(CREATE TABLE made# AS TABLE s;
       WITH moved AS (DELETE FROM made# RETURNING *) INSERT INTO t SELECT #, * FROM moved; DROP TABLE made#)",
    R"(CREATE MATERIALIZED VIEW made# AS TABLE s WITH NO DATA; REFRESH MATERIALIZED VIEW made#;
       INSERT INTO t SELECT #, * FROM made#; DROP MATERIALIZED VIEW made#)",
};

enum class Fate { committed, rolled_back, unknown };

struct Attempt {
    int load;
    std::string settings;
    std::string write;
    Fate fate = Fate::rolled_back;
    Outcome outcome{};
};

// Takes all the room that is left in a folder, while it lives.
struct Filler {
    explicit Filler(const fs::path& folder) : path(folder / "filler") {
        const std::string block(64 * 1024, 'x');
        for (std::ofstream file(path); file << block;) {
        }
    }
    ~Filler() { fs::remove(path); }

    fs::path path;
};

class Soak {
public:
    explicit Soak(unsigned seed) : random_(seed) {
        db_.exec(compose(R"(
            CREATE EXTENSION pg_braid; CREATE EXTENSION amcheck;
            CREATE TABLE s (id int, k int, v text); ALTER TABLE s ALTER v SET STORAGE external;
            INSERT INTO s SELECT id, id % 5, repeat(md5(id::text), CASE WHEN id % 200 = 0 THEN 200 ELSE 1 END)
            FROM generate_series(1, {}) id;
            ALTER TABLE s ADD PRIMARY KEY (id); ANALYZE s; {}
            CREATE TABLE crowd WITH (parallel_workers = 8) AS TABLE s;
            CREATE PUBLICATION everything FOR TABLE t, copied WITH (publish_via_partition_root);)",
                         rows, tables));
        db_.exec("ALTER DATABASE postgres SET braid.force = on; ALTER DATABASE postgres SET work_mem = '64kB'");
        for (const support::Row& row : db_.exec("TABLE s").rows) lines_.push_back(join(row, "\t") + "\n");
        expected_answer_ = db_.text(query);
        standby_ = primary_.make_standby();
        standby_->restart(follower_settings_);
        subscriber_.connect().exec(tables);
        subscriber_.connect().exec(
            compose("CREATE SUBSCRIPTION everything CONNECTION $${}$$ PUBLICATION everything "
                    "WITH (copy_data = off, streaming = on)",
                    primary_.conninfo()));
        if (small_disk_ != nullptr) move_tables_to_small_disk();
        add_faults();
    }

    void run_round() {
        if (loads_ % 20 == 0) start_afresh();
        const auto fault = std::next(faults_.begin(), static_cast<long>(random_() % faults_.size()));
        std::optional<Connection> hog =
            fault->first == no_free_workers ? std::optional(take_all_workers()) : std::nullopt;
        std::vector<std::future<Attempt>> clients;
        const auto start = [&](void (Soak::*work)(Connection&, Attempt&) const) {
            // Free workers make these small writes parallel without braid.force.
            const char* settings =
                random_() % 2 == 0
                    ? ""
                    : "SET braid.force = off; SET parallel_setup_cost = 0; SET parallel_leader_participation = off;";
            const std::string number = std::to_string(++loads_);
            std::string write = writes[random_() % writes.size()];
            for (size_t at = 0; (at = write.find('#')) != std::string::npos;) write.replace(at, 1, number);
            clients.push_back(std::async(std::launch::async, [this, work, attempt = Attempt{loads_, settings, write},
                                                              opened = primary_.connect()]() mutable {
                Connection session = std::move(opened);  // closed on return, which ends any open transaction
                try {
                    (this->*work)(session, attempt);
                } catch (const std::runtime_error& error) {
                    if (PQstatus(session.handle()) == CONNECTION_OK) throw;
                }
                return attempt;
            }));
        };
        for (const auto work : {&Soak::run_sql, &Soak::run_sql, &Soak::copy, &Soak::ask}) start(work);
        finish_clients_ = [&] { std::ranges::for_each(clients, &std::future<Attempt>::wait); };

        std::this_thread::sleep_for(milliseconds(random_() % 200));
        BOOST_TEST_CONTEXT("after " << fault->first << ", at load " << loads_) {
            counts_[fault->second() ? fault->first : "(no process to hit)"]++;
            finish_clients_();
            if (hog) {
                hog->cancel();
                hog->wait();
                hog.reset();
            }
            reconnect();
            for (auto& client : clients) check(client.get());
            check_server(fault->first.starts_with("kill") || fault->first == "immediate shutdown");
        }
    }

    [[nodiscard]] int faults_injected() const {
        int total = 0;
        for (const auto& [name, count] : counts_) total += faults_.contains(name) ? count : 0;
        return total;
    }

    void finish() {
        compare_followers();
        BOOST_TEST(counts_["(loads in which workers wrote)"] > counts_["(loads committed)"] / 4);
        for (const auto& [name, count] : counts_) std::cout << "| " << name << " | " << count << " |\n";
    }

private:
    static constexpr const char* tables = R"(
        CREATE TABLE t (load int, id int, k int, v text, PRIMARY KEY (load, id, k)) PARTITION BY LIST (k);
        ALTER TABLE t ALTER v SET STORAGE external;
        CREATE TABLE t0 PARTITION OF t FOR VALUES IN (0, 1); CREATE TABLE t2 PARTITION OF t FOR VALUES IN (2);
        CREATE TABLE td PARTITION OF t DEFAULT; CREATE TABLE spare (LIKE t INCLUDING ALL);
        CREATE TABLE copied (id int, k int, v text);)";
    static constexpr const char* query =
        "SELECT (count(DISTINCT a.v), sum(b.id)) FROM s a JOIN (TABLE s UNION ALL TABLE s) b USING (id)";

    void move_tables_to_small_disk() {
        const fs::path base = primary_.data_directory() / "base";
        primary_.stop();
        fs::copy(base, fs::path(small_disk_) / "base", fs::copy_options::recursive);
        fs::remove_all(base);
        fs::create_directory_symlink(fs::path(small_disk_) / "base", base);
        primary_.start();
        reconnect();
    }

    void load(Connection& session, Attempt& attempt, const std::function<Outcome()>& write) const {
        if (!(attempt.outcome = session.try_exec(attempt.settings + "BEGIN; SAVEPOINT inside")).ok() ||
            !(attempt.outcome = write()).ok() ||
            !(attempt.outcome = session.try_exec("SELECT bool_or(worker_rows > 0) FROM braid.recent_writes")).ok() ||
            attempt.load % 7 == 0) {
            return;
        }
        attempt.fate = Fate::unknown;
        if (session.try_exec("COMMIT").tag == "COMMIT") attempt.fate = Fate::committed;
    }

    void run_sql(Connection& session, Attempt& attempt) const {
        load(session, attempt, [&] { return session.try_exec(attempt.write); });
    }

    void copy(Connection& session, Attempt& attempt) const {
        std::string data;
        for (const std::string& line : lines_) data += std::to_string(attempt.load) + "\t" + line;
        load(session, attempt, [&] { return support::try_copy_in(session, "COPY t FROM STDIN", data); });
    }

    void ask(Connection& session, Attempt& attempt) const {
        attempt.outcome = session.try_exec(attempt.settings + query);
        if (attempt.outcome.ok() && attempt.outcome.rows.at(0).at(0) != expected_answer_)
            attempt.outcome.sqlstate = "wrong";
    }

    Connection take_all_workers() {
        Connection hog = primary_.connect();
        hog.exec("SET max_parallel_workers_per_gather = 8; SET parallel_setup_cost = 0; SET parallel_tuple_cost = 0");
        hog.send("SELECT FROM crowd WHERE pg_sleep(600 + id) IS NULL");
        wait_until("all workers sleep",
                   [&] { return count_rows(db_, "pg_stat_activity WHERE wait_event = 'PgSleep'") == 9; });
        return hog;
    }

    bool signal_one(const std::string& type, int signal) {
        const std::vector<std::string> pids =
            db_.column(compose("SELECT pid FROM pg_stat_activity WHERE backend_type = '{}' AND pid <> pg_backend_pid() "
                               "AND (state = 'active' OR backend_type <> 'client backend')",
                               type));
        if (pids.empty() || kill(std::stoi(pids[random_() % pids.size()]), signal) != 0) return false;
        if (signal != SIGKILL) return true;
        // A process that was already exiting takes nobody with it.
        const auto give_up = std::chrono::steady_clock::now() + std::chrono::seconds(5);
        while (std::chrono::steady_clock::now() < give_up) {
            if (!db_.try_exec("SELECT pg_sleep(0.01)").ok()) return true;
        }
        return false;
    }

    void add_faults() {
        for (const auto& [verb, signal] : {std::pair{"cancel", SIGINT}, {"terminate", SIGTERM}, {"kill", SIGKILL}}) {
            for (const char* type : {"client backend", "parallel worker", "pg_braid backfill"}) {
                faults_[compose("{} {}", verb, type)] = [this, type, number = signal] {
                    return signal_one(type, number);
                };
            }
        }
        faults_["immediate shutdown"] = [this] {
            primary_.stop_immediately();
            primary_.start();
            return true;
        };
        const auto add_commands = [this](const char* name, const std::vector<std::string>& commands) {
            faults_[name] = [this, commands] {
                for (const std::string& command : commands) db_.exec(command);
                return true;
            };
        };
        add_commands("ATTACH and DETACH", {"ALTER TABLE t ATTACH PARTITION spare FOR VALUES IN (9)",
                                           "ALTER TABLE t DETACH PARTITION spare"});
        add_commands("VACUUM", {"VACUUM t"});
        add_commands("index build", {"CREATE INDEX CONCURRENTLY extra ON t0 (id)",
                                     "SELECT bt_index_check('extra', true)", "DROP INDEX extra"});
        faults_[no_free_workers] = [] { return true; };
        for (const auto& [name, folder] : {std::pair{"full disk", small_disk_}, {"full /dev/shm", "/dev/shm"}}) {
            if (small_disk_ == nullptr) break;
            faults_[name] = [this, path = folder] {
                const Filler filler(path);
                finish_clients_();
                return true;
            };
        }
    }

    void reconnect() {
        wait_until("the server is back", [&] { return PQping(primary_.conninfo().c_str()) == PQPING_OK; });
        db_ = primary_.connect();
        db_.exec("SET braid.force = off; SET work_mem = '16MB'; SET max_parallel_workers_per_gather = 0");
    }

    void check(const Attempt& attempt) {
        // A lost connection, a lack of resources, or a process that was told to stop.
        const std::string kind = attempt.outcome.sqlstate.substr(0, 2);
        BOOST_REQUIRE_MESSAGE(
            kind.empty() || kind == "08" || kind == "53" || kind == "57" || attempt.outcome.sqlstate == "55000",
            attempt.outcome.sqlstate << " " << attempt.outcome.message << " in " << attempt.settings << attempt.write);
        const std::string found = compose("(SELECT id, k, v FROM t WHERE load = {})", attempt.load);
        if (attempt.fate == Fate::committed ||
            (attempt.fate == Fate::unknown && count_rows(db_, found + " found") > 0)) {
            BOOST_REQUIRE(checksum(db_, found) == checksum(db_, "s"));
            counts_["(loads committed)"]++;
        } else {
            BOOST_REQUIRE(count_rows(db_, found + " found") == 0);
        }
        counts_["(statements that a fault ended)"] += kind.empty() ? 0 : 1;
        counts_["(loads in which workers wrote)"] += attempt.outcome.rows == std::vector<support::Row>{{"t"}} ? 1 : 0;
    }

    // Those that outlast statements are the server's list of segments and its statistics, which this session maps.
    std::vector<fs::path> segments_of_statements() {
        db_.exec("SET stats_fetch_consistency = snapshot; SELECT pg_stat_get_live_tuples('t0'::regclass)");
        const std::string mapped = support::read_file(compose("/proc/{}/maps", db_.backend_pid()));
        std::vector<fs::path> found;
        for (const fs::directory_entry& file : fs::directory_iterator("/dev/shm")) {
            if (!contains(mapped, file.path().string() + "\n")) found.push_back(file.path());
        }
        return found;
    }

    // The server fills a segment's file before it lists the segment, and loses one that a crash catches in between.
    void check_segments(bool after_crash) {
        const double restart = db_.real(
            "SELECT extract(epoch FROM backend_start) FROM pg_stat_activity WHERE backend_type = 'checkpointer'");
        for (const fs::path& path : after_crash ? segments_of_statements() : std::vector<fs::path>()) {
            struct stat file {};
            if (stat(path.c_str(), &file) == 0 &&
                static_cast<double>(file.st_mtim.tv_sec) + static_cast<double>(file.st_mtim.tv_nsec) / 1e9 < restart) {
                counts_["(segments that the server lost in a crash)"] += fs::remove(path) ? 1 : 0;
            }
        }
        wait_until("no statement's segment is left", [&] { return segments_of_statements().empty(); });
    }

    void check_server(bool after_crash) {
        wait_until("no worker or temporary file is left", [&] {
            return db_.boolean(
                       "SELECT NOT EXISTS (SELECT FROM pg_stat_activity WHERE backend_type = 'parallel worker')") &&
                   !has_temporary_files();
        });
        if (small_disk_ != nullptr) check_segments(after_crash);
        check_integrity(db_, "t");
        BOOST_REQUIRE(
            db_.boolean("SELECT (rows_done, rows_done) = (SELECT count(*), count(DISTINCT id) FROM copied) FROM "
                        "braid.backfill_progress"));
        db_.exec("SELECT braid.backfill_resume('j')");
        std::istringstream log(primary_.take_new_log());
        for (std::string line; std::getline(log, line);) {
            const bool crashed = contains(line, "terminated by signal") && !contains(line, "signal 9");
            BOOST_REQUIRE_MESSAGE(
                !crashed && !contains(line, "TRAP:") && !contains(line, "PANIC:") && !contains(line, " leak"), line);
        }
    }

    [[nodiscard]] bool has_temporary_files() const {
        const fs::path folder = primary_.data_directory() / "base" / "pgsql_tmp";
        return exists(folder) && !is_empty(folder);
    }

    void finish_backfill() {
        db_.exec("SELECT braid.backfill_set('j', rows_per_second => -1)");
        // A fault may have failed the stream after the last look at it.
        wait_until("the backfill is done", [&] {
            db_.exec("SELECT braid.backfill_resume('j')");
            return db_.try_exec("CALL braid.backfill_wait('j')").ok();
        });
        BOOST_REQUIRE(checksum(db_, "copied") == checksum(db_, "s"));
    }

    void compare_followers() {
        finish_backfill();
        for (const support::Cluster* follower : {standby_.get(), &subscriber_}) {
            Connection reader = follower->connect();
            wait_until("the standby and the subscriber agree", [&] {
                return checksum(reader, "t") == checksum(db_, "t") &&
                       checksum(reader, "copied") == checksum(db_, "copied");
            });
        }
    }

    void start_afresh() {
        if (loads_ > 0) {
            compare_followers();
            db_.exec("SELECT braid.backfill_drop('j')");
        }
        db_.exec("CHECKPOINT");  // keeps each recovery short
        db_.exec(
            R"(TRUNCATE t, copied; SELECT braid.backfill_create('j'), braid.backfill_add('j', 's', 'copied', batch_rows => 50),
                    braid.backfill_set('j', rows_per_second => 1000), braid.backfill_start('j', workers => 2))");
    }

    std::mt19937 random_;
    const char* small_disk_ = std::getenv("BRAID_SMALL_DISK");
    // /dev/shm is left to the primary, so that all in it can be accounted for.
    const Settings follower_settings_{
        {"wal_retrieve_retry_interval", "50ms"}, {"jit", "off"}, {"dynamic_shared_memory_type", "mmap"}};
    support::Cluster primary_{{{"wal_level", "logical"},
                               {"wal_keep_size", "1GB"},
                               {"max_worker_processes", "16"},
                               {"max_parallel_workers", "8"},
                               {"jit", "off"}}};
    support::Cluster subscriber_{follower_settings_};
    std::unique_ptr<support::Cluster> standby_;
    Connection db_ = primary_.connect();
    std::vector<std::string> lines_;
    std::string expected_answer_;
    std::map<std::string, std::function<bool()>> faults_;
    std::function<void()> finish_clients_;
    std::map<std::string, int> counts_;
    int loads_ = 0;
};

}  // namespace

BOOST_AUTO_TEST_SUITE(soak)

BOOST_AUTO_TEST_CASE(committed_work_is_whole_and_other_work_is_absent) {
    Soak soak(from_environment("BRAID_SEED", 1));
    while (soak.faults_injected() < static_cast<int>(from_environment("BRAID_FAULTS", 15))) soak.run_round();
    soak.finish();
}

BOOST_AUTO_TEST_SUITE_END()
