#include "braid/write/shared/key_doubts.hpp"

namespace braid::write {

KeyDoubts::Shared::Shared() : leader_process_(static_cast<int>(MyProc - ProcGlobal->allProcs)) {
    SpinLockInit(&mutex_);
    ConditionVariableInit(&emptied_);
    pg_atomic_init_u32(&count_, 0);
}

void KeyDoubts::add(std::span<const Row> rows) {
    if (is_leader_) {
        keep(rows);
        return;
    }
    for (;;) {
        SpinLockAcquire(&shared_->mutex_);
        const uint32 count = pg_atomic_read_u32(&shared_->count_);
        const size_t added = std::min(rows.size(), shared_->rows_.size() - count);
        std::copy_n(rows.begin(), added, shared_->rows_.begin() + count);
        pg_atomic_write_u32(&shared_->count_, count + added);
        SpinLockRelease(&shared_->mutex_);
        if ((rows = rows.subspan(added)).empty()) {
            break;
        }
        SetLatch(&ProcGlobal->allProcs[shared_->leader_process_].procLatch);
        ConditionVariableSleep(&shared_->emptied_, PG_WAIT_EXTENSION);
    }
    ConditionVariableCancelSleep();
}

void KeyDoubts::collect() {
    if (!is_leader_ || pg_atomic_read_u32(&shared_->count_) == 0) {
        return;
    }
    decltype(shared_->rows_) rows;
    SpinLockAcquire(&shared_->mutex_);
    const uint32 count = pg_atomic_exchange_u32(&shared_->count_, 0);
    std::copy_n(shared_->rows_.begin(), count, rows.begin());
    SpinLockRelease(&shared_->mutex_);
    ConditionVariableBroadcast(&shared_->emptied_);
    keep(std::span(rows).first(count));
}

void KeyDoubts::keep(std::span<const Row> rows) {
    if (const size_t needed = count_ + rows.size(); needed > room_.size()) {
        const size_t bytes = 2 * needed * sizeof(Row);
        void* memory = room_.empty() ? MemoryContextAllocHuge(memory_, bytes) : repalloc_huge(room_.data(), bytes);
        room_ = {static_cast<Row*>(memory), 2 * needed};
    }
    std::ranges::copy(rows, room_.subspan(count_).begin());
    count_ += rows.size();
}

}  // namespace braid::write
