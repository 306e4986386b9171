#include "braid/write/shared/new_file_end.hpp"

#include <sched.h>

namespace braid::write {

namespace {
constexpr int kYieldsBeforeSleep = 200;
}  // namespace

NewFileEnd::NewFileEnd() {
    SpinLockInit(&mutex_);
    ConditionVariableInit(&written_more_);
    pg_atomic_init_u32(&written_, 0);
}

BlockNumber NewFileEnd::take_open_page(Relation table) {
    SpinLockAcquire(&mutex_);
    if (first_ == InvalidBlockNumber) {
        SpinLockRelease(&mutex_);
        const BlockNumber size = RelationGetNumberOfBlocks(table);
        SpinLockAcquire(&mutex_);
        if (first_ == InvalidBlockNumber) {
            first_ = claimed_ = size;
            pg_atomic_write_u32(&written_, size);
            if (size > 0 && open_count_ == 0) {
                open_pages_[open_count_++] = size - 1;
            }
        }
    }
    const BlockNumber page = open_count_ > 0 ? open_pages_[--open_count_] : InvalidBlockNumber;
    SpinLockRelease(&mutex_);
    return page;
}

void NewFileEnd::leave_open_page(BlockNumber page) {
    Assert(page < pg_atomic_read_u32(&written_));
    SpinLockAcquire(&mutex_);
    if (open_count_ < open_pages_.size()) {
        open_pages_[open_count_++] = page;
    }
    SpinLockRelease(&mutex_);
}

BlockNumber NewFileEnd::claim(Relation table, BlockNumber pages) {
    SpinLockAcquire(&mutex_);
    const BlockNumber first = claimed_;
    const bool fits = uint64{first} + pages <= MaxBlockNumber;
    claimed_ += fits ? pages : 0;
    SpinLockRelease(&mutex_);
    Assert(first != InvalidBlockNumber);
    if (!fits) {
        ereport(ERROR, errcode(ERRCODE_PROGRAM_LIMIT_EXCEEDED),
                errmsg("table \"%s\" has reached the largest possible size", RelationGetRelationName(table)));
    }
    return first;
}

// Between claiming and writing, a writer waits only here. One that fails never writes, and the leader then ends all.
void NewFileEnd::wait_for_blocks_before(BlockNumber first) {
    // The writer ahead is most often about to finish, or waiting for this very processor. Sleeping costs far more.
    for (int turn = 0; turn < kYieldsBeforeSleep && pg_atomic_read_u32(&written_) != first; ++turn) {
        sched_yield();
    }
    while (pg_atomic_read_u32(&written_) != first) {
        ConditionVariableSleep(&written_more_, PG_WAIT_EXTENSION);
    }
    ConditionVariableCancelSleep();
}

void NewFileEnd::note_written(BlockNumber end) {
    pg_atomic_exchange_u32(&written_, end);
    ConditionVariableBroadcast(&written_more_);
}

NewFileEnd::Range NewFileEnd::end_round() {
    Assert(!IsInParallelMode() && (first_ == InvalidBlockNumber || claimed_ == pg_atomic_read_u32(&written_)));
    return {std::exchange(first_, InvalidBlockNumber), std::exchange(claimed_, InvalidBlockNumber)};
}

}  // namespace braid::write
