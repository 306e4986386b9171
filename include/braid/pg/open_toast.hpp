#pragma once

#include "braid/pg/server.hpp"

namespace braid::pg {

// A TOAST table with its indexes, held open.
struct OpenToast {
    Relation table = nullptr;
    Relation* indexes = nullptr;
    int index_count = 0;

    void open(Oid oid, LOCKMODE mode) {
        table = table_open(oid, mode);
        toast_open_indexes(table, mode, &indexes, &index_count);
    }

    void close(LOCKMODE mode) const {
        toast_close_indexes(indexes, index_count, mode);
        table_close(table, mode);
    }
};

}  // namespace braid::pg
