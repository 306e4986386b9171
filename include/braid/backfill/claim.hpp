#pragma once

#include "braid/backfill/job.hpp"

namespace braid::backfill {

// What a worker does next.
struct Claim {
    enum class Action { Run, Wait, Leave };

    Action action = Action::Leave;
    const Stream* stream = nullptr;  // set before anything is tried that could fail because of it
    int slot = 0;
    int64 wait_us = 0;
    int64 most_bytes = 0;
    bool is_throttled = false;  // some rate applies
};

// Finds a batch that nobody is running, or cuts the next one from a stream and stores its range in a free slot. The
// caller holds the job's lock, and commits before it runs the batch.
void claim_batch(const Job& job, Claim* claim);

// Counts a batch's WAL against max_wal_rate. The caller holds the job's lock.
void charge_for_wal(Job* job, int64 bytes);

// The streams that may run now, and how far.
struct Turn {
    std::span<Stream> streams;
    int64 until_row;
};

// Finds whose turn it is, and records that.
Turn advance_turn(const Job& job, std::span<Stream> streams);

}  // namespace braid::backfill
