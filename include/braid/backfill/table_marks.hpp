#pragma once

#include "braid/backfill/action.hpp"

namespace braid::backfill {

// Marks the errors that backfill_skip() can accept.
constexpr const char* kChangedTableHint =
    "Undo the change and resume the job, or drop it and start again. braid.backfill_skip() accepts the change.";

// What a stream remembers of its tables, to notice a change that would make it end with rows missing: a partition
// detached from the source, a key rewritten, a target emptied. They hold OIDs, so they are not dumped.
class TableMarks {
public:
    TableMarks(const Stream& stream, const Source& source, Oid target);

    // Raises an error if such a change lies between the stored marks and these. Returns whether they differ at all.
    [[nodiscard]] bool check(const Action& action) const;
    // The caller holds the job's lock.
    void save() const;

private:
    enum Mark : uint8_t { kSourceFiles, kKeyDefinition, kKeyTypes, kTargetFiles, kLastRows, kMarks };

    void check_partitions(std::span<const Datum> stored) const;
    void check_key(std::span<const Datum> stored) const;
    void check_target(const Action& action) const;
    [[nodiscard]] int64 hash_of_last_rows() const;

    const Stream* stream_;
    const Source* source_;
    List* source_tables_;
    std::array<int64, kMarks> marks_{};
};

// Whether the table, with its partitions, has that many rows for the active snapshot. It needs no privilege. True if a
// part of it cannot be counted.
bool holds_at_least(Oid table, int64 rows);

// Fixes the end of a stream that has not begun, and its marks.
void begin_stream(Stream* stream, const Source& source);

}  // namespace braid::backfill
