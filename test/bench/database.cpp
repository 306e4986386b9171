#include "bench/database.hpp"

namespace bench {

std::unique_ptr<support::Cluster> start_server(const Options& options) {
    support::Settings settings{{"autovacuum", "off"}, {"fsync", options.fsync ? "on" : "off"}};
    if (!options.default_settings) {
        settings.insert({{"shared_buffers", "3GB"},
                         {"wal_buffers", "64MB"},
                         {"max_wal_size", "20GB"},
                         {"work_mem", "32MB"},
                         {"jit", "off"}});
    }
    auto cluster = std::make_unique<support::Cluster>(settings);
    // Test clusters have data checksums, which are the server's default only from 18.
    if (cluster->connect().major_version() < 18) {
        cluster->stop();
        support::run({"pg_checksums", "--disable", "--no-sync", cluster->data_directory()});
        cluster->start();
    }
    return cluster;
}

void make_database(const support::Cluster& cluster, const std::string& setup) {
    support::Connection admin = cluster.connect();
    admin.exec("DROP DATABASE IF EXISTS bench WITH (FORCE)");
    admin.exec("CREATE DATABASE bench");
    support::Connection session = open_session(cluster);
    session.exec("CREATE EXTENSION pg_braid");
    session.exec(setup);
    session.exec("VACUUM (FREEZE, ANALYZE)");
}

support::Connection open_session(const support::Cluster& cluster) {
    support::Connection session = cluster.connect("bench");
    session.set_deadline(std::chrono::hours(1));  // ROWS has no upper limit.
    return session;
}

std::string stock_settings(support::Connection& session) {
    return session.text(
        "SELECT string_agg(format('SET %s = off', name), ';') FROM pg_settings WHERE name ^@ 'braid.enable_'");
}

std::vector<support::Row> target_fingerprint(support::Connection& session, const std::string& compared) {
    const std::string query = "SELECT tableoid::regclass::text, count(*), sum(hashtextextended(" + compared +
                              "::text, 0)) FROM t GROUP BY tableoid ORDER BY 1";
    return session.exec(query).rows;
}

}  // namespace bench
