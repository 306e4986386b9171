// A load stays within its memory cap and the server's lock table, whatever the rows and partitions.
#include "fixtures/checks.hpp"
#include "fixtures/explained_insert.hpp"
#include "fixtures/fixture.hpp"
#include "fixtures/pause.hpp"
#include "fixtures/tables.hpp"

#include <sys/resource.h>
#include <filesystem>

namespace {

constexpr std::int64_t megabyte = 1024 * 1024;

// With mmap, each shared memory segment is a file in this cluster's own directory.
struct Measurable : Server {
    Measurable()
        : Server(Settings{
              {"dynamic_shared_memory_type", "mmap"}, {"max_worker_processes", "20"}, {"max_parallel_workers", "20"}}) {
        create_target(db);
    }

    std::int64_t shared_bytes() const {
        std::int64_t bytes = 0;
        for (const auto& file : std::filesystem::directory_iterator(cluster->data_directory() / "pg_dynshmem"))
            bytes += static_cast<std::int64_t>(file.file_size());
        return bytes;
    }
};

std::int64_t private_bytes(const std::string& pid) {
    const std::string status = support::read_file("/proc/" + pid + "/status");
    const std::string label = "RssAnon:";
    return std::stoll(status.substr(status.find(label) + label.size())) * 1024;
}

void limit_file_size_to_32_megabytes() {
    const rlimit limit{.rlim_cur = 32 * megabyte, .rlim_max = 32 * megabyte};
    setrlimit(RLIMIT_FSIZE, &limit);
}

}  // namespace

BOOST_AUTO_TEST_SUITE(limits)

#ifdef __linux__
// Three eighths of braid.write_mem are shared, and the rest is split among the producers, however many there are.
BOOST_FIXTURE_TEST_CASE(memory_follows_the_formula_with_2_and_16_writers, Measurable) {
    constexpr std::int64_t write_mem = 8 * megabyte;
    // What any backend takes for its caches and executor, beyond the pages it shares with the postmaster.
    constexpr std::int64_t per_process = 3 * megabyte;
    constexpr int rows = 100'000;
    create_source(db, rows, "id % 4", "repeat(md5(id::text), 30)");

    for (const int writers : {2, 16}) {
        BOOST_TEST_CONTEXT(writers << " writers") {
            db = connect_forced();
            db.exec(compose("TRUNCATE t; SET work_mem = '4MB'; SET braid.write_mem = '8MB'; SET braid.max_writers = {}",
                            writers));
            const std::int64_t idle_process = private_bytes(std::to_string(db.backend_pid()));
            const std::int64_t shared_before = shared_bytes();

            Gate gate(*this, rows - 2000);
            LoadWatcher watcher(*this, db);
            db.send("INSERT INTO t SELECT * FROM s WHERE " + gate.condition());
            watcher.wait_until_stalled_with_workers();
            std::int64_t private_total = private_bytes(std::to_string(db.backend_pid())) - idle_process;
            for (const std::string& pid : watcher.worker_pids()) private_total += private_bytes(pid) - idle_process;
            // AddressSanitizer holds freed memory back.
            if (std::getenv("ASAN_OPTIONS") == nullptr)
                BOOST_TEST(private_total <= write_mem * 5 / 8 + writers * per_process);
            // The server adds a segment for the session, and one with the plan and a pair of queues for each worker.
            BOOST_TEST(shared_bytes() - shared_before <= write_mem * 3 / 8 + 2 * megabyte);
            gate.open();
            BOOST_TEST(db.wait().message == "");
            check_workers_wrote(db, rows);

            db.exec("TRUNCATE t");
            const ExplainedInsert plan(db, "INSERT INTO t SELECT * FROM s LIMIT 40000");
            BOOST_TEST(plan.integer("Writers Launched") == writers);
            BOOST_TEST(plan.integer("Peak Buffered Bytes") <= write_mem);
        }
    }
}
#endif

// A container's /dev/shm has 64 MB unless someone asks for more.
BOOST_FIXTURE_TEST_CASE(four_loads_on_default_settings_fit_64_megabytes_of_shared_memory, Measurable) {
    create_source(db, 60'000);
    Gate gate(*this, 50'000);
    std::vector<Connection> loaders;
    for (int k = 0; k < 4; ++k) {
        Connection& loader = loaders.emplace_back(connect_forced());
        loader.send(compose("INSERT INTO t SELECT id, {}, v FROM s WHERE {}", k, gate.condition()));
        LoadWatcher(*this, loader).wait_until_stalled_with_workers();
    }
    BOOST_TEST(shared_bytes() <= 64 * megabyte);
    gate.open();
    for (Connection& loader : loaders) {
        BOOST_TEST(loader.wait().message == "");
        check_workers_wrote(loader, 60'000);
    }
}

// A limit on file size lets a 16 MB WAL segment through, and refuses a large segment as a full /dev/shm would.
BOOST_AUTO_TEST_CASE(load_falls_back_when_shared_memory_cannot_be_reserved) {
    for (const char* type : {"posix", "mmap"}) {
        BOOST_TEST_CONTEXT(type) {
            Server server(Settings{{"dynamic_shared_memory_type", type}}, limit_file_size_to_32_megabytes);
            Connection& db = server.db;
            create_target(db);
            create_source(db, 10'000);

            db.exec("SET braid.write_mem = '256MB'; BEGIN");
            BOOST_TEST(db.exec("INSERT INTO t SELECT * FROM s WHERE id <= 5000").tag == "INSERT 0 5000");
            check_fell_back(db);
            db.exec("RESET braid.write_mem");
            load_in_parallel(db, "INSERT INTO t SELECT * FROM s WHERE id > 5000", 5000);
            db.exec("COMMIT");
            check_holds(db, "t", "s");
        }
    }
}

// Stock builds the hash table in private memory, so it would not fail.
BOOST_AUTO_TEST_CASE(join_keeps_the_stock_source_when_its_shared_hash_table_may_not_fit) {
    Server server(Settings{}, limit_file_size_to_32_megabytes);
    Connection& db = server.db;
    create_source(db, 150'000, "0", "repeat(md5(id::text), 4)");
    db.exec("CREATE TABLE t (id bigint, same bool); SET work_mem = '256MB'; SET enable_mergejoin = off");
    db.exec("SET braid.enable_exchange = off");
    const std::string insert = "INSERT INTO t SELECT id, a.v = b.v FROM s a JOIN s b USING (id)";
    BOOST_TEST(contains(result_text(db.exec("EXPLAIN " + insert)), "Parallel Hash"));
    BOOST_TEST(ExplainedInsert(db, insert).text("Source") == "serial");
    check_workers_wrote(db, 150'000);
}

BOOST_FIXTURE_TEST_CASE(huge_values_among_small_ones_keep_the_cap, Server) {
    create_source(db, 10'000, "id % 4",
                  "repeat(md5(id::text), CASE WHEN id = 5001 THEN 100 * 32768 WHEN id % 500 = 0 THEN 2 * 32768 "
                  "ELSE 1 END)");
    db.exec(
        "CREATE TABLE t (LIKE s) PARTITION BY HASH (id);"
        "CREATE TABLE t0 PARTITION OF t FOR VALUES WITH (MODULUS 2, REMAINDER 0);"
        "CREATE TABLE t1 PARTITION OF t FOR VALUES WITH (MODULUS 2, REMAINDER 1)");
    const auto digest = [&](const char* table) {
        return checksum(db, compose("(SELECT id, octet_length(v), hashtext(v) FROM {})", table));
    };
    const std::string expected = digest("s");

    // The first arrives as a pointer into the source's TOAST table, and the second as 100 MB in memory.
    for (const char* value : {"v", "v || ''"}) {
        BOOST_TEST_CONTEXT(value) {
            db.exec("TRUNCATE t");
            const ExplainedInsert plan(db, compose("INSERT INTO t SELECT id, k, {} FROM s", value));
            check_workers_wrote(db, 10'000);
            BOOST_TEST(plan.integer("Peak Buffered Bytes") <= 32 * megabyte);
            BOOST_TEST(digest("t") == expected);
        }
    }
}

// The default lock table holds about 10,000 locks: enough for stock, and not for a copy in every worker.
BOOST_FIXTURE_TEST_CASE(five_thousand_partitions_fit_the_default_lock_table, UnsharedServer) {
    // Two levels, because adding a partition costs time in proportion to its siblings.
    db.exec("CREATE TABLE t (id bigint NOT NULL, k int NOT NULL) PARTITION BY RANGE (k)");
    for (int first = 0; first < 5000; first += 100) {
        std::string ddl =
            compose("CREATE TABLE from{} PARTITION OF t FOR VALUES FROM ({}) TO ({}) PARTITION BY LIST (k);", first,
                    first, first + 100);
        for (int k = first; k < first + 100; ++k)
            ddl += compose("CREATE TABLE t{} PARTITION OF from{} FOR VALUES IN ({});", k, first, k);
        db.exec(ddl);
    }
    create_source(db, 20'000, "id % 5000");
    db.exec("SET braid.write_mem = '4MB'");

    const ExplainedInsert plan(db, "INSERT INTO t SELECT id, k FROM s");
    check_workers_wrote(db, 20'000);
    BOOST_TEST(plan.integer("Peak Buffered Bytes") <= 4 * megabyte);
    BOOST_TEST(count_rows(db, "braid.last_write_partitions() WHERE rows = 4") == 5000);

    for (int first = 0; first < 5000; first += 100)
        db.exec(compose("ALTER TABLE from{} ADD PRIMARY KEY (id, k)", first));
    load_in_parallel(db, "INSERT INTO t SELECT -id, k FROM s", 20'000);
    BOOST_TEST(count_rows(db, "braid.last_write_partitions() WHERE rows = 4") == 5000);
    check_holds(db, "from4900", "(SELECT id * sign, k FROM s, (VALUES (1), (-1)) signs (sign) WHERE k >= 4900)");
}

// Writers share a number of open leaves, and each closes its oldest for the next.
BOOST_FIXTURE_TEST_CASE(generated_columns_outlive_the_leaves_that_a_writer_closes, Server) {
    db.exec(R"(
        CREATE TABLE t (id bigint, k int, twice bigint GENERATED ALWAYS AS (2 * id) STORED) PARTITION BY LIST (k);
        DO $$BEGIN FOR k IN 0..249 LOOP
            EXECUTE format('CREATE TABLE t%s PARTITION OF t FOR VALUES IN (%1$s)', k);
        END LOOP; END$$;
        SET braid.max_writers = 32; SET max_parallel_workers = 1)");
    create_source(db, 10'000, "id % 250");
    load_in_parallel(db, "INSERT INTO t SELECT id, k FROM s", 10'000);
    BOOST_TEST(checksum(db, "t") == checksum(db, "(SELECT id, k, 2 * id FROM s)"));
}

BOOST_AUTO_TEST_SUITE_END()
