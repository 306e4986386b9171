#pragma once

#include "braid/pg/unsafe/shared_session.hpp"
#include "braid/policy/ramp.hpp"
#include "braid/write/run/participant.hpp"
#include "braid/write/run/worker_launcher.hpp"

namespace braid::write {

// The leader's side of a write. The calls come in this order:
//
//   reserve(), begin()
//   write_whole_source(), or else start_round() and finish_round() any number of times
//   finish(), next_changed_leaf_row() until it gives null, release()
class Leader {
public:
    // Reserves the shared memory. On failure it adds a blocker and returns null.
    static Leader* reserve(Admission* admission);
    Leader(dsm_segment* segment, const Admission& admission);

    void begin(EState* statement, RowSource* source, WriteReport* report);

    // `first_row` is one that the caller has already taken from a stock source.
    void write_whole_source(TupleTableSlot* first_row);

    // Launches the workers that start at once, and hands on the rows that the producer holds.
    void start_round();
    void add_workers_if_behind();
    void expect_many_rows() { launch_at_once_ = true; }
    // Waits until the round's rows are written and the workers have gone.
    void finish_round();

    // Between rounds: whether anything but the writers may have changed a row since begin().
    bool others_have_written();

    void finish();
    // A row that the caller must insert on the stock path, or null.
    MinimalTuple next_changed_leaf_row();
    void release();

    [[nodiscard]] bool in_round() const { return phase_ == Phase::InRound; }
    [[nodiscard]] const SharedParts& shared() const { return shared_; }
    [[nodiscard]] const WritePlan& plan() const { return shared_.header->plan; }
    [[nodiscard]] std::span<const LeafFacts> leaves() const { return shared_.leaves; }
    [[nodiscard]] std::span<RowOutcome> outcomes() const { return shared_.outcomes; }
    [[nodiscard]] BufferAccessStrategy buffer_ring() const { return shared_.buffer_ring(policy::kLeader); }
    [[nodiscard]] Producer& producer() const { return self_->producer(); }
    [[nodiscard]] LeafLocks& locks() const { return self_->locks(); }
    [[nodiscard]] uint64 rows_written() const { return rows_written_; }

private:
    enum class Phase : uint8_t { Reserved, BetweenRounds, InRound, Finished, Released };

    void prepare_for_row_locks();
    void enter_parallel_mode();
    void start_writers();
    void account_for_round();
    void note_serializable_writes();

    dsm_segment* segment_;
    SharedParts shared_;
    CodeGraph* code_;
    Phase phase_ = Phase::Reserved;
    pg::SharedSession session_;
    bool launch_at_once_;
    policy::Ramp ramp_{0};
    uint64 busy_before_round_ = 0;
    CommandId unused_command_ = InvalidCommandId;
    bool others_have_written_ = false;
    bool produces_ = false;
    uint64 rows_written_ = 0;
    EState* statement_ = nullptr;
    RowSource* source_ = nullptr;
    WriteReport* report_ = nullptr;
    WorkerLauncher* workers_ = nullptr;
    Participant* self_ = nullptr;
};

}  // namespace braid::write
