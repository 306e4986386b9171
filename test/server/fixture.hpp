// The server, database and session that every test starts with.
#pragma once

#include "support/cluster.hpp"
#include "text.hpp"

#include <boost/test/unit_test.hpp>
#include <cstdlib>
#include <functional>
#include <memory>
#include <string>

using support::Connection;
using support::Outcome;
using support::Settings;
using support::wait_until;

// A new database with pg_braid and amcheck in it. The destructor fails the test if the server logged a crash, a
// failed assertion or a leak.
class Server {
public:
    // Uses the cluster that tests share, which they must leave as they found it.
    Server();
    // Starts a cluster for this test alone.
    explicit Server(const Settings& settings, std::function<void()> before_exec = {});
    ~Server();

    // A session on default settings.
    Connection connect(const std::string& user = "postgres") const;
    // A session that hands even a small load to three workers.
    Connection connect_forced(const std::string& user = "postgres") const;

    // Fails the test if the server has logged a crash, a failed assertion or a leak since the last look.
    bool check_log();

    // Goes through crash recovery and reconnects `db`.
    void crash_and_recover();

    static constexpr const char* database = "test";
    const std::shared_ptr<support::Cluster> cluster;
    // Starts out as from connect_forced().
    Connection db;

private:
    Connection create_database() const;
};

// For a test that needs no settings of its own, but changes or strains the whole cluster.
struct UnsharedServer : Server {
    UnsharedServer() : Server(Settings{}) {}
};

// Puts the session back on default settings, where the leader writes too and size decides the plan.
void stop_forcing(Connection& db);

// Runs `work` with the session on the stock path, and returns its result.
template <typename Work>
auto on_stock(Connection& db, Work work) {
    db.exec("SET braid.enable_write = off");
    auto result = work();
    db.exec("RESET braid.enable_write");
    return result;
}

// For the seeds and sizes of generated tests.
inline std::uint64_t from_environment(const char* name, std::uint64_t otherwise) {
    const char* value = std::getenv(name);
    return value != nullptr && *value != '\0' ? std::stoull(value) : otherwise;
}
