#pragma once

#include "braid/pg/server.hpp"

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

private:
    uint64 rows_ = 0;
    uint64 bytes_ = 0;  // estimated from some of the rows
    uint64 most_rows_ = 0;
};

}  // namespace braid::write
