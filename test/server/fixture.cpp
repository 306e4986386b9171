#include "fixture.hpp"

#include <exception>
#include <sstream>
#include <utility>

namespace {

Settings with_test_defaults(Settings settings) {
    // Autovacuum would disturb statistics and lock lists. JIT would only slow the checks that disable scan types.
    settings.insert({{"autovacuum", "off"}, {"jit", "off"}});
    return settings;
}

std::shared_ptr<support::Cluster>& shared_cluster_slot() {
    static std::shared_ptr<support::Cluster> cluster;
    return cluster;
}

std::shared_ptr<support::Cluster> shared_cluster() {
    auto& cluster = shared_cluster_slot();
    if (!cluster) cluster = std::make_shared<support::Cluster>(with_test_defaults({}));
    return cluster;
}

// The server reports leaked buffers, locks, references and snapshots as warnings, so any warning counts.
std::string alarming_lines(const std::string& log) {
    std::istringstream lines(log);
    std::string found;
    for (std::string line; std::getline(lines, line);) {
        for (const char* sign : {"TRAP:", "PANIC:", "WARNING:", "terminated by signal", "Sanitizer", "runtime error"}) {
            if (contains(line, sign)) found += line + '\n';
        }
    }
    return found;
}

}  // namespace

Server::Server() : cluster(shared_cluster()), db(create_database()) {}

Server::Server(const Settings& settings, std::function<void()> before_exec)
    : cluster(std::make_shared<support::Cluster>(with_test_defaults(settings), std::move(before_exec))),
      db(create_database()) {}

bool Server::check_log() {
    const std::string alarms = alarming_lines(cluster->take_new_log());
    BOOST_CHECK_MESSAGE(alarms.empty(), "the server logged:\n" << alarms);
    return alarms.empty();
}

Server::~Server() {
    const bool is_sound = check_log();

    // A crashed or hung server must not fail the tests that follow.
    if (cluster == shared_cluster_slot() && (!is_sound || std::uncaught_exceptions() > 0))
        shared_cluster_slot().reset();
}

Connection Server::connect(const std::string& user) const { return cluster->connect(database, user); }

Connection Server::connect_forced(const std::string& user) const {
    Connection session = connect(user);
    session.exec("SET braid.force = on; SET braid.max_writers = 4; SET min_parallel_table_scan_size = 0");
    return session;
}

void Server::crash_and_recover() {
    cluster->stop_immediately();
    cluster->start();
    db = connect_forced();
}

Connection Server::create_database() const {
    Connection admin = cluster->connect();
    admin.exec(compose("DROP DATABASE IF EXISTS {} WITH (FORCE)", database));
    admin.exec(compose("CREATE DATABASE {} STRATEGY file_copy", database));
    connect().exec(
        "SET client_min_messages = error; SET log_min_messages = error;"
        "CREATE EXTENSION pg_braid; CREATE EXTENSION amcheck");
    return connect_forced();
}

void stop_forcing(Connection& db) {
    db.exec("RESET braid.force; RESET braid.max_writers; RESET min_parallel_table_scan_size");
}
