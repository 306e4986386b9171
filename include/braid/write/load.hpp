#pragma once

#include "braid/policy/ramp.hpp"
#include "braid/write/crew.hpp"
#include "braid/write/producer.hpp"

namespace braid::write {

struct LoadRequest {
    Oid target;
    Index target_index;
    bool partial_source;
    bool known_large;     // all workers start at once, rather than as the leader falls behind
    size_t source_bytes;  // of shared memory, that the source plan is expected to take
};

// The leader's side of a load: reserve(), enter_parallel_mode(), start(), rows through producer(), finish(), strays,
// release().
class Load {
public:
    // Reserves the shared memory. On failure it adds a blocker and returns null.
    static Load* reserve(const LoadRequest& request, std::span<const LeafFacts> leaves, Blockers* blockers);

    Load(const LoadRequest& request, dsm_segment* segment);

    void enter_parallel_mode(EState* statement);
    // Launches the workers that start at once.
    void start(const PartialSource* source);
    // Null when the leader takes no share of a partial source.
    [[nodiscard]] Producer* producer() const { return producer_; }
    void add_workers_if_behind();
    // Waits until every row is written, and returns their number. The source has been shut down.
    uint64 finish(Report* report);

    // After finish(): a row that the caller must insert on the stock path, or null.
    MinimalTuple next_stray() { return writer_->strays().next(); }
    void release() { dsm_detach(segment_); }

private:
    void count_workers_inserts();
    uint64 fill(Report* report);

    dsm_segment* segment_;
    SharedLoad* shared_;
    bool launch_at_once_;
    policy::Ramp ramp_;
    EState* statement_ = nullptr;
    Crew* crew_ = nullptr;
    Writer* writer_ = nullptr;
    Producer* producer_ = nullptr;
};

}  // namespace braid::write
