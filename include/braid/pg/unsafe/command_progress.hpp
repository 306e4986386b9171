#pragma once

#include "braid/pg/server.hpp"

namespace braid::pg {

// A process has one entry in the pg_stat_progress views. BeginCopyFrom() takes it, and any rollback of a
// subtransaction clears it. Both leave it alone while activities are not tracked, so `body` runs that way. It must not
// raise an error that the process survives.
template <typename Body>
void without_command_progress(Body body) {
    const bool tracked = std::exchange(pgstat_track_activities, false);
    body();
    pgstat_track_activities = tracked;
}

}  // namespace braid::pg
