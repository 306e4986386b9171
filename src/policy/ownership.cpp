// The dispatcher's rebalancing: which writers own a lane. Load is measured in time, because indexes and TOAST make
// equal bytes cost very different amounts.

#include <bit>
#include <cassert>

#include "braid/policy/dispatcher.hpp"

namespace braid::policy {
namespace {

// The cost of a table without indexes, assumed until a lane has been timed.
constexpr uint64_t kPlainNsPerByte = 4;

// A lane is backed up when each owner has this many full, plain batches' worth of time waiting.
constexpr uint64_t kBacklogBatches = 4;

// All loads are halved when one reaches this, so that they describe the recent past.
constexpr uint64_t kLoadWindowNs = 64'000'000;

}  // namespace

WriterSet Dispatcher::possible_owners(const Lane& lane) const {
    const WriterSet present = ~WriterSet{0} >> (kMaxWriters - writers_);
    const bool leader_owns = config_.leader_role == LeaderRole::Owner && lane.access != Access::LeaderAlone;
    return writers_ == 1 || leader_owns ? present : present & ~only(kLeader);
}

WriterId Dispatcher::least_loaded(WriterSet candidates) const {
    assert(candidates != 0);
    WriterId best = std::countr_zero(candidates);
    for (; candidates != 0; candidates &= candidates - 1) {
        const WriterId writer = std::countr_zero(candidates);
        if (recent_ns_[writer] < recent_ns_[best]) {
            best = writer;
        }
    }
    return best;
}

uint64_t Dispatcher::expected_ns(const Lane& lane, uint64_t weight) {
    if (lane.written_weight == 0) {
        return weight * kPlainNsPerByte;
    }
    const double ns_per_byte = static_cast<double>(lane.written_ns) / static_cast<double>(lane.written_weight);
    return static_cast<uint64_t>(ns_per_byte * static_cast<double>(weight));
}

void Dispatcher::add_load(WriterId writer, uint64_t ns) {
    recent_ns_[writer] += ns;
    if (recent_ns_[writer] >= kLoadWindowNs) {
        for (uint64_t& load : recent_ns_) {
            load /= 2;
        }
    }
}

// The new owner is charged at once, or a burst of decisions would all pick the same writer.
void Dispatcher::add_owner(LaneId id, WriterSet candidates, uint64_t weight) {
    const WriterId writer = least_loaded(candidates);
    owners()[id] |= only(writer);
    add_load(writer, expected_ns(lanes()[id], weight));
}

void Dispatcher::adopt_if_new(const Batch& batch) {
    if (owners()[batch.lane] != 0) {
        return;
    }
    const WriterSet candidates = possible_owners(lanes()[batch.lane]);
    if (config_.routing == Routing::RoundRobin) {
        owners()[batch.lane] = candidates;
    } else {
        add_owner(batch.lane, candidates, batch.weight);
    }
}

// Each owner opens the table and caches its indexes, which costs memory; so near the cap no lane gains one.
void Dispatcher::widen_if_backed_up(LaneId id) {
    const Lane& lane = lanes()[id];
    const WriterSet candidates = possible_owners(lane) & ~owners()[id];
    if (config_.routing != Routing::Adaptive || lane.access == Access::OneWriter || candidates == 0 ||
        lane.head == lane.tail || watermarks_.near_cap()) {
        return;
    }
    const int owner_count = std::popcount(owners()[id]);
    if (expected_ns(lane, lane.queued_weight) >=
        owner_count * kBacklogBatches * config_.batch_weight * kPlainNsPerByte) {
        add_owner(id, candidates, lane.queued_weight / (owner_count + 1));
        ++rebalances_;
    }
}

// Gives a writer that has just joined its share of the lanes.
void Dispatcher::deal_lanes_again() {
    if (config_.routing == Routing::Pinned) {
        return;
    }
    recent_ns_.fill(0);
    for (LaneId id = 0; id < config_.lanes; ++id) {
        WriterSet& lane_owners = owners()[id];
        if (lane_owners == 0) {
            continue;
        }
        const WriterSet candidates = possible_owners(lanes()[id]);
        if (config_.routing == Routing::RoundRobin) {
            lane_owners = candidates;
        } else if (std::has_single_bit(lane_owners)) {
            lane_owners = 0;
            add_owner(id, candidates, lanes()[id].written_weight + lanes()[id].queued_weight + 1);
        }
    }
}

}  // namespace braid::policy
