#pragma once

#include "braid/policy/dispatcher.hpp"
#include "braid/write/shared/leaf_state.hpp"

namespace braid::write {

using policy::LaneId;

// What a write's node gives ModifyTable next.
struct NextRow {
    enum class Kind : uint8_t { End, ForStock, Returning };
    Kind kind = Kind::End;
    TupleTableSlot* row = nullptr;
    Oid foreign_leaf = InvalidOid;  // that it is for
};

// The steps for each row that only the leader may take, between rounds. They are taken in the order of the source.
class LeaderSteps {
public:
    // Before a row goes to the writers. Returns the row to write, in the target's layout, or null to skip it.
    virtual TupleTableSlot* before(LaneId lane, TupleTableSlot* row) = 0;
    // For each row that a writer has stored. Returns the row of RETURNING, if any.
    virtual TupleTableSlot* after(LaneId lane, const RowOutcome& outcome) = 0;
    // A row is about to go the stock way into a leaf that the survey did not see as it is now.
    virtual void note_unsurveyed_leaf() = 0;
    virtual void end_round() = 0;
    virtual void finish(bool others_have_written) = 0;

protected:
    ~LeaderSteps() = default;
};

}  // namespace braid::write
