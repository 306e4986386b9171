#pragma once

#include "braid/pg/server.hpp"
#include "braid/policy/backlog.hpp"

namespace braid::write {

// The line of COPY's input that each stored row came from, for an error about a row that was stored a while ago. It
// lies in shared memory, with its buffer behind it. A full buffer goes to a temporary file, or is forgotten if the
// files would take more than half of temp_file_limit.
class LineLog {
public:
    // `bytes` includes the object itself.
    LineLog(size_t bytes, dsm_segment* segment);
    // For a worker.
    void attach(dsm_segment* segment) { SharedFileSetAttach(&files_, segment); }

    void add(Oid leaf, std::span<const policy::StoredRow> rows);
    // 0 for a row that is not from this load, or has been forgotten. This reads the whole log.
    uint64 line_of(Oid leaf, const ItemPointerData& place);

private:
    uint8* buffer() { return reinterpret_cast<uint8*>(this + 1); }
    void empty_buffer();

    LWLock lock_{};
    SharedFileSet files_{};
    size_t capacity_;
    size_t used_ = 0;
    uint32 file_count_ = 0;
};

static_assert(std::is_trivially_copyable_v<LineLog>);

}  // namespace braid::write
