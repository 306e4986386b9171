#include "support/cluster.hpp"

#include <sys/wait.h>
#include <csignal>
#include <fstream>
#include <stdexcept>
#include <utility>

namespace support {
namespace {

namespace fs = std::filesystem;

// Names the socket file only. It is given so that PGPORT in the environment has no say.
const std::string port = "5432";
const std::string settings_file = "throwaway.conf";

// Copying a data directory is several times faster than initdb, so initdb runs once per process.
struct PristineData {
    PristineData() {
        run({"initdb", "--pgdata", path, "--username=postgres", "--auth=trust", "--encoding=UTF8", "--no-locale",
             "--data-checksums", "--no-sync"});
        std::ofstream(path / "postgresql.conf", std::ios::app) << "include '" << settings_file << "'\n";
    }

    ScratchDirectory directory;
    fs::path path = directory.path() / "data";
};

std::string quoted_setting(const std::string& value) {
    std::string quoted = "'";
    for (const char character : value) {
        if (character == '\'' || character == '\\') quoted += '\\';
        quoted += character;
    }
    return quoted + "'";
}

}  // namespace

Cluster::Cluster(const Settings& settings, std::function<void()> before_exec)
    : settings_(settings), before_exec_(std::move(before_exec)) {
    settings_.insert({{"shared_preload_libraries", "pg_braid"}, {"fsync", "off"}});
    static const PristineData pristine;
    fs::copy(pristine.path, data_directory(), fs::copy_options::recursive);
    start();
}

Cluster::Cluster(StandbyOf source) : settings_(source.primary.settings_) {
    run({"pg_basebackup", "--dbname", source.primary.conninfo(), "--pgdata", data_directory(), "--checkpoint=fast",
         "--write-recovery-conf", "--no-sync", "--no-manifest"});
    start();
}

Cluster::~Cluster() { stop_immediately(); }

Connection Cluster::connect(const std::string& database, const std::string& user) const {
    return Connection(conninfo(database, user));
}

std::string Cluster::conninfo(const std::string& database, const std::string& user) const {
    return "host=" + quoted_setting(directory_.path()) + " port=" + port + " dbname=" + database + " user=" + user;
}

void Cluster::start() {
    write_settings();
    postmaster_ = spawn({"postgres", "-D", data_directory()}, log_file(), before_exec_);
    try {
        wait_until("the server accepts connections", [this] {
            if (waitpid(postmaster_, nullptr, WNOHANG) == postmaster_) {
                postmaster_ = 0;
                throw std::runtime_error("the server did not start:\n" + log());
            }
            return PQping(conninfo().c_str()) == PQPING_OK;
        });
    } catch (...) {
        stop_immediately();
        throw;
    }
}

void Cluster::stop() { stop_with(SIGINT); }

void Cluster::stop_immediately() { stop_with(SIGQUIT); }

void Cluster::restart(const Settings& changes) {
    stop();
    for (const auto& [name, value] : changes) settings_[name] = value;
    start();
}

std::unique_ptr<Cluster> Cluster::make_standby() const {
    return std::unique_ptr<Cluster>(new Cluster(StandbyOf{*this}));
}

std::string Cluster::log() const { return read_file(log_file()); }

std::string Cluster::take_new_log() {
    std::string text = read_file(log_file(), log_taken_);
    log_taken_ += text.size();
    return text;
}

void Cluster::write_settings() const {
    Settings all = settings_;
    all["listen_addresses"] = "";
    all["port"] = port;
    all["unix_socket_directories"] = directory_.path();

    std::ofstream file(data_directory() / settings_file);
    for (const auto& [name, value] : all) file << name << " = " << quoted_setting(value) << '\n';
}

void Cluster::stop_with(int signal) {
    if (postmaster_ == 0) return;
    kill(postmaster_, signal);
    reap(std::exchange(postmaster_, 0));
}

}  // namespace support
