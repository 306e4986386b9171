#pragma once

#include "braid/pg/server.hpp"

namespace braid::write {

class Producer;

// Where a write's rows come from. As it stands it is a plan; COPY derives from it. WritePlan::source says whether every
// writer runs a share of it, or only the leader runs it.
class RowSource {
public:
    // `init_params` are the results of initplans, which workers that share the source must be sent.
    explicit RowSource(PlanState* plan, Bitmapset* init_params = nullptr) : plan_(plan), init_params_(init_params) {}

    // An empty slot or null at the end.
    TupleTableSlot* next() {
        return leaves_parallel_mode_ && IsInParallelMode() ? next_outside_parallel_mode() : ExecProcNode(plan_);
    }
    // For a stock source that draws from sequences, and runs only built-in code.
    void leave_parallel_mode_for_each_row() { leaves_parallel_mode_ = true; }
    [[nodiscard]] PlanState* plan() const { return plan_; }
    [[nodiscard]] Bitmapset* init_params() const { return init_params_; }

    // Gives all of this process's share of a partial source to the producer.
    virtual void read_share(Producer* producer);
    // Whether the workers' shares come through the leader, so that it must take part.
    [[nodiscard]] virtual bool is_fed_by_leader() const { return false; }

    // The line of the input that the last row came from, or 0.
    [[nodiscard]] virtual uint64 line() const { return 0; }
    // Adds a context line to an error about the line being read, or the row made from it.
    virtual void describe_error() {}

private:
    TupleTableSlot* next_outside_parallel_mode();

    PlanState* plan_;
    Bitmapset* init_params_;
    bool leaves_parallel_mode_ = false;
};

}  // namespace braid::write
