#pragma once

#include "braid/pg/server.hpp"
#include "braid/write/copy/raw_input.hpp"

namespace braid::write {

// Tells when a write of unknown size has proved to be bulk. That is once stock has spent several times longer on it
// than surveying the target will take.
class BulkThreshold {
public:
    enum class Size : uint8_t {
        Small,
        Heavy,  // few rows so far, but wide or toasted ones
        Many,
    };

    // For each row of the source, and for its end.
    Size add(const ModifyTableState* write, TupleTableSlot* row);

    // Whether enough rows have come to set up batches for the rest.
    [[nodiscard]] bool is_at_first_batch() const { return rows_ == kRowsBeforeBatches; }

private:
    static constexpr uint64 kRowsBeforeBatches = 32;

    uint64 rows_ = 0;
    uint64 bytes_ = 0;  // estimated from some of the rows
    uint64 most_rows_ = 0;
};

// Tells when a write has taken so long that the cost of workers no longer shows, even if it is about to end.
class Patience {
public:
    // For each row. Each worker has to open the leaves anew.
    bool has_run_out(size_t leaves);

private:
    uint64 rows_ = 0;
    TimestampTz started_at_ = 0;
};

// No COPY of fewer bytes is bulk.
size_t least_bulk_input();
// Buffers input until stock would take long enough for it to be worth workers. False if the input ends first.
bool read_ahead_until_bulk(const CopyFromStateData* parser, RawInput* input);

}  // namespace braid::write
