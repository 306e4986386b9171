#include "bench/process_usage.hpp"

#include <algorithm>
#include <cctype>
#include <ctime>
#include <filesystem>
#include <fstream>
#include <future>
#include <map>

namespace bench {
namespace {

// A number from /proc/PID/status, or 0 once the process has gone.
double status_field(pid_t pid, const std::string& label) {
    std::ifstream status("/proc/" + std::to_string(pid) + "/status");
    for (std::string line; std::getline(status, line);) {
        if (line.starts_with(label)) return std::stod(line.substr(label.size()));
    }
    return 0;
}

// 0 once the process has gone. The clock is finer than the hundredths of a second in /proc/PID/stat.
double cpu_seconds(pid_t pid) {
    clockid_t clock = 0;
    timespec time{};
    if (clock_getcpuclockid(pid, &clock) != 0 || clock_gettime(clock, &time) != 0) return 0;
    return static_cast<double>(time.tv_sec) + static_cast<double>(time.tv_nsec) / 1e9;
}

// Nothing else starts on the benchmark server during a statement, so every new child of its postmaster is a worker.
class WorkerWatch {
public:
    explicit WorkerWatch(pid_t leader) : postmaster_(status_field(leader, "PPid:")) {
        for (const pid_t pid : all_processes()) is_worker_[pid] = false;
    }

    std::vector<pid_t> alive() {
        std::vector<pid_t> workers;
        for (const pid_t pid : all_processes()) {
            if (!is_worker_.contains(pid)) is_worker_[pid] = status_field(pid, "PPid:") == postmaster_;
            if (is_worker_[pid]) workers.push_back(pid);
        }
        return workers;
    }

private:
    static std::vector<pid_t> all_processes() {
        std::vector<pid_t> pids;
        for (const auto& entry : std::filesystem::directory_iterator("/proc")) {
            const std::string name = entry.path().filename();
            if (std::isdigit(name.front()) != 0) pids.push_back(std::stoi(name));
        }
        return pids;
    }

    double postmaster_;
    std::map<pid_t, bool> is_worker_;
};

}  // namespace

double private_bytes_of(pid_t pid) { return 1024 * status_field(pid, "RssAnon:"); }

ProcessUsage run_sampled(const support::Connection& session, const std::function<void()>& work) {
    const pid_t leader = session.backend_pid();
    WorkerWatch watch(leader);
    ProcessUsage usage;
    std::map<pid_t, double> worker_cpu;
    const double leader_cpu_at_start = cpu_seconds(leader);
    double leader_cpu = leader_cpu_at_start;
    double serial_cpu = 0;

    std::future<void> done = std::async(std::launch::async, work);
    for (bool running = true; running;) {
        running = done.wait_for(std::chrono::milliseconds(1)) != std::future_status::ready;
        const std::vector<pid_t> workers = watch.alive();
        const double now = cpu_seconds(leader);
        if (workers.empty()) serial_cpu += now - leader_cpu;
        leader_cpu = now;

        double bytes = private_bytes_of(leader);
        for (const pid_t worker : workers) {
            bytes += private_bytes_of(worker);
            worker_cpu[worker] = std::max(worker_cpu[worker], cpu_seconds(worker));
        }
        usage.peak_private_bytes = std::max(usage.peak_private_bytes, bytes);
    }
    done.get();

    double all_cpu = leader_cpu - leader_cpu_at_start;
    for (const auto& [worker, seconds] : worker_cpu) all_cpu += seconds;
    usage.serial_share = serial_cpu / all_cpu;
    return usage;
}

}  // namespace bench
