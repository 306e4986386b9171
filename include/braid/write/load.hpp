#pragma once

#include "braid/pg/unsafe/shared_session.hpp"
#include "braid/policy/ramp.hpp"
#include "braid/write/crew.hpp"
#include "braid/write/producer.hpp"

namespace braid::write {

struct LoadRequest {
    Oid target;
    Index target_index;
    bool partial_source;
    bool source_has_gather;
    bool is_copy;
    bool known_large;     // all workers start at once, rather than as the leader falls behind
    size_t source_bytes;  // of shared memory, that the source plan is expected to take
    int insert_options;
    LeaderWork work;
    bool skips_conflicts;
    const List* arbiters;
};

// A load's shared memory comes to three of these. It is an eighth of braid.write_mem, or less if little is free.
size_t shared_memory_unit();

// The leader's side of a load: reserve(), begin(), one or more rounds, finish(), strays, release(). In a round the
// transaction is in parallel mode, and workers write the rows that go through producer().
class Load {
public:
    // Reserves the shared memory. On failure it adds a blocker and returns null.
    static Load* reserve(const LoadRequest& request, std::span<const LeafFacts> leaves, Blockers* blockers);

    Load(const LoadRequest& request, dsm_segment* segment);

    void begin(EState* statement, PlanState* source, Report* report);

    // For a source that starts workers of its own, before start_round().
    void enter_parallel_mode();
    // Launches the workers that start at once, and hands on the rows that the producer holds. Returns whether the
    // leader should run the source.
    bool start_round(const PartialSource* source);
    void add_workers_if_behind();
    void expect_many_rows() { launch_at_once_ = true; }
    // Waits until the round's rows are written and the workers have gone.
    void finish_round();

    void finish();
    // After finish(): a row that the caller must insert on the stock path, or null.
    MinimalTuple next_stray() { return writer_->strays().next(); }
    void release() { dsm_detach(segment_); }

    [[nodiscard]] bool in_round() const { return in_round_; }
    [[nodiscard]] SharedLoad* shared() const { return shared_; }
    [[nodiscard]] Producer* producer() const { return producer_; }
    [[nodiscard]] LeafLocks& locks() const { return writer_->locks(); }
    [[nodiscard]] uint64 rows_written() const { return rows_written_; }
    [[nodiscard]] uint64 rows_in_conflict() const { return rows_in_conflict_; }

private:
    void account_for_round();

    dsm_segment* segment_;
    SharedLoad* shared_;
    ErrorContextCallback* error_context_;
    pg::SharedSession session_;
    bool source_has_gather_;
    bool launch_at_once_;
    policy::Ramp ramp_{0};
    uint64 busy_before_round_ = 0;
    bool is_copy_ = false;
    bool in_round_ = false;
    bool leader_produces_ = false;
    uint64 rows_written_ = 0;
    uint64 rows_in_conflict_ = 0;
    EState* statement_ = nullptr;
    Report* report_ = nullptr;
    Crew* crew_ = nullptr;
    Writer* writer_ = nullptr;
    Producer* producer_ = nullptr;
};

}  // namespace braid::write
