#pragma once

#include <cstdint>
#include <functional>
#include <random>
#include <vector>

#include "braid/policy/dispatcher.hpp"

namespace simulation {

using namespace braid::policy;

constexpr uint32_t kBatchBytes = 64 * 1024;

struct Scenario {
    int writers = 2;
    LaneId lanes = 1;
    int batches = 1000;
    bool every_writer_produces = false;
    Routing routing = Routing::Adaptive;
    LeaderRole leader_role = LeaderRole::Helper;
    uint64_t cap_bytes = 192 * kBatchBytes;
    std::vector<Access> access;  // by lane; shared where missing
    uint64_t produce_ns = 10'000;
    uint64_t write_ns = 300'000;
    uint64_t latest_join_ns = 0;
    double unqueueable_share = 0;
    double allocation_failure_share = 0;
    std::function<LaneId(int batch, std::mt19937&)> lane_of = [](int, std::mt19937&) { return 0; };
};

struct Outcome {
    bool all_finished = false;
    bool access_kept = true;
    std::vector<int> deliveries;  // by batch
    uint64_t peak_bytes = 0;
    uint64_t rebalances = 0;
    uint64_t finished_at_ns = 0;
    std::vector<uint64_t> write_ns;             // by writer
    std::vector<WriterSet> writers;             // by lane
    std::vector<std::vector<int>> batch_order;  // by lane
};

// Runs the real dispatcher under a virtual clock. Each writer follows the server's loop, one locked step at a time,
// and a sleeping writer runs again only if the dispatcher wakes it.
Outcome simulate(const Scenario& scenario, uint32_t seed);

}  // namespace simulation
