// A throwaway PostgreSQL cluster, made with the server programs found on PATH.
#pragma once

#include "support/connection.hpp"
#include "support/process.hpp"

#include <filesystem>
#include <functional>
#include <map>
#include <memory>
#include <string>

namespace support {

using Settings = std::map<std::string, std::string>;

// Lives under TMPDIR and listens only on a socket in its own private directory. It has data checksums, preloads
// pg_braid and does not fsync; `settings` overrides the last two, and everything else is the server's default.
class Cluster {
public:
    // Starts the server. `before_exec` runs in the postmaster's process, for resource limits.
    explicit Cluster(const Settings& settings = {}, std::function<void()> before_exec = {});
    ~Cluster();
    Cluster(const Cluster&) = delete;
    Cluster& operator=(const Cluster&) = delete;

    Connection connect(const std::string& database = "postgres", const std::string& user = "postgres") const;
    std::string conninfo(const std::string& database = "postgres", const std::string& user = "postgres") const;

    // Returns once the server accepts connections.
    void start();
    void stop();
    // Stops with no checkpoint, so that the next start runs crash recovery.
    void stop_immediately();
    void restart(const Settings& changes = {});

    // A running hot standby with the same settings, streaming from this cluster.
    std::unique_ptr<Cluster> make_standby() const;

    std::filesystem::path data_directory() const { return directory_.path() / "data"; }
    std::string log() const;
    // What was logged since the previous call.
    std::string take_new_log();

private:
    struct StandbyOf {
        const Cluster& primary;
    };
    explicit Cluster(StandbyOf source);

    std::filesystem::path log_file() const { return directory_.path() / "server.log"; }
    void write_settings() const;
    void stop_with(int signal);

    ScratchDirectory directory_;
    Settings settings_;
    std::function<void()> before_exec_;
    pid_t postmaster_ = 0;
    std::size_t log_taken_ = 0;
};

}  // namespace support
