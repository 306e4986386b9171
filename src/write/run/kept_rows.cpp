#include "braid/write/run/kept_rows.hpp"

#include "braid/pg/memory.hpp"

namespace braid::write {
namespace {
constexpr size_t kPieceBytes = 64 * 1024;
}  // namespace

KeptRows::KeptRows(size_t most_bytes, size_t most_rows)
    : most_bytes_(most_bytes),
      most_rows_(most_rows),
      memory_(AllocSetContextCreate(CurrentMemoryContext, "braid kept rows", ALLOCSET_DEFAULT_SIZES)),
      scratch_(AllocSetContextCreate(CurrentMemoryContext, "braid kept row", ALLOCSET_SMALL_SIZES)) {}

char* KeptRows::allocate(size_t bytes) {
    if (unused_.size() < bytes) {
        const size_t size = bytes > kPieceBytes / 8 ? bytes : kPieceBytes;
        unused_ = {static_cast<char*>(MemoryContextAlloc(memory_, size)), size};
        bytes_ += size;
    }
    return std::exchange(unused_, unused_.subspan(bytes)).data();
}

KeptRows::Row* KeptRows::add(TupleTableSlot* source) {
    Assert(count_ < most_rows_);
    Row* row = new (allocate(MAXALIGN(sizeof(Row)))) Row{};
    row->source = keep(source);
    (last_ != nullptr ? last_->next : first_) = row;
    ++count_;
    return last_ = row;
}

HeapTupleHeader KeptRows::keep(TupleTableSlot* row) {
    former_.measure(row, scratch_);
    char* memory = allocate(former_.size());
    former_.store(memory, {});
    weight_ += former_.weight();
    pg::reset_if_used(scratch_);
    return reinterpret_cast<HeapTupleHeader>(memory);
}

void KeptRows::clear() {
    MemoryContextReset(memory_);
    unused_ = {};
    first_ = last_ = nullptr;
    count_ = bytes_ = weight_ = 0;
}

TupleTableSlot* KeptRows::put_in_slot(HeapTupleHeader row, TupleTableSlot* slot) {
    tuple_ = {HeapTupleHeaderGetDatumLength(row), {}, InvalidOid, row};
    return ExecStoreHeapTuple(&tuple_, slot, false);
}

}  // namespace braid::write
