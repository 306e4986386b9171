#include "braid/write/shared/line_log.hpp"

#include "braid/pg/memory.hpp"
#include "braid/policy/line_runs.hpp"

namespace braid::write {
namespace {

// Its runs follow it, with no padding.
struct Record {
    Oid leaf;
    uint32 bytes;
};

const char* file_name(uint32 number) { return psprintf("lines.%u", number); }

std::optional<uint64> search(std::span<const uint8> records, Oid leaf, const ItemPointerData& place) {
    while (!records.empty()) {
        Record record{};
        std::memcpy(&record, records.data(), sizeof(record));
        const std::span<const uint8> runs = records.subspan(sizeof(record), record.bytes);
        if (const std::optional<uint64> line =
                record.leaf == leaf ? policy::find_in_line_runs(runs, ItemPointerGetBlockNumberNoCheck(&place),
                                                                ItemPointerGetOffsetNumberNoCheck(&place))
                                    : std::nullopt) {
            return line;
        }
        records = records.subspan(sizeof(record) + record.bytes);
    }
    return std::nullopt;
}

}  // namespace

LineLog::LineLog(size_t bytes, dsm_segment* segment) : capacity_(bytes - sizeof(LineLog)) {
    LWLockInitialize(&lock_, LWTRANCHE_PARALLEL_QUERY_DSA);
    SharedFileSetInit(&files_, segment);
}

void LineLog::add(Oid leaf, std::span<const policy::StoredRow> rows) {
    const size_t most_bytes = rows.size() * policy::kMostLineRunBytesPerRow;
    const std::span runs(static_cast<uint8*>(palloc(most_bytes)), most_bytes);
    const Record record{leaf, static_cast<uint32>(policy::encode_line_runs(rows, runs))};
    const size_t size = sizeof(record) + record.bytes;
    Assert(size <= capacity_);

    LWLockAcquire(&lock_, LW_EXCLUSIVE);
    if (used_ + size > capacity_) {
        empty_buffer();
    }
    std::memcpy(buffer() + used_, &record, sizeof(record));
    std::memcpy(buffer() + used_ + sizeof(record), runs.data(), record.bytes);
    used_ += size;
    LWLockRelease(&lock_);
    pfree(runs.data());
}

void LineLog::empty_buffer() {
    Assert(LWLockHeldByMeInMode(&lock_, LW_EXCLUSIVE));
    const uint64 file_bytes = uint64{file_count_ + 1} * capacity_;
    if (temp_file_limit < 0 || file_bytes <= static_cast<uint64>(temp_file_limit) * 1024 / 2) {
        BufFile* file = BufFileCreateFileSet(&files_.fs, file_name(file_count_));
        BufFileWrite(file, buffer(), used_);
        BufFileClose(file);
        ++file_count_;
    }
    used_ = 0;
}

uint64 LineLog::line_of(Oid leaf, const ItemPointerData& place) {
    LWLockAcquire(&lock_, LW_SHARED);
    std::optional<uint64> line = search({buffer(), used_}, leaf, place);
    uint32 files_left = file_count_;
    LWLockRelease(&lock_);

    const std::span<uint8> contents = pg::make_array<uint8>(capacity_);
    while (!line && files_left > 0) {
        CHECK_FOR_INTERRUPTS();
        BufFile* file = BufFileOpenFileSet(&files_.fs, file_name(--files_left), O_RDONLY, false);
        line = search(contents.first(BufFileRead(file, contents.data(), contents.size())), leaf, place);
        BufFileClose(file);
    }
    pfree(contents.data());
    return line.value_or(0);
}

}  // namespace braid::write
