#pragma once

#include "braid/buffer/destination_buffers.hpp"
#include "braid/pg/server.hpp"
#include "braid/policy/dispatcher.hpp"

namespace braid::write {

using policy::LaneId;

// The end of the pipeline: it changes one leaf by one batch of rows. Each writer has its own. WritePlan::applier says
// which kind.
class RowApplier {
public:
    // These two run inside the lane, under its rule on who else may be there.

    // False if the leaf has changed since the survey and is no longer fit for writers.
    virtual bool open(LaneId lane) = 0;
    // The rows are in the target's layout, and may be overwritten. Returns how many of them took effect.
    virtual uint32 apply(LaneId lane, buffer::Segment* batch) = 0;

    // Slow work for the leaf that need not keep other writers out. It follows apply().
    virtual void after_leaving(LaneId lane) = 0;
    // Completes all that this writer has put off.
    virtual void finish_round() = 0;
    virtual void close() = 0;

protected:
    ~RowApplier() = default;
};

}  // namespace braid::write
