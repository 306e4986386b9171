#pragma once

#include "braid/write/plan/admission.hpp"

namespace braid::write {

// What a BraidInsert or BraidModify plan node carries. It holds no verdict on the target, because a cached plan does
// not notice changes to partitions.
struct PlannedWrite {
    SourceKind source = SourceKind::Stock;
    bool known_large = false;
    bool caller_allows_workers = true;
    StatementCode code;
    Bitmapset* init_params = nullptr;
    AttrNumber numbered_column = InvalidAttrNumber;  // set if the source is for a NumberedScan
    // For a stock source: the whole statement again with a parallel source, to run instead if nothing blocks it.
    PlannedStmt* parallel_statement = nullptr;
    // For an UPDATE, DELETE or MERGE: its query, to plan it again if a run is to read much.
    Query* query = nullptr;

    [[nodiscard]] List* to_private() const;
    static PlannedWrite from_private(const List* fields);
};

}  // namespace braid::write
