#pragma once

#include "braid/pg/server.hpp"

namespace braid::write {

// Gives a number for a row's key in the index that decides ON CONFLICT in one leaf. Keys that the index holds equal get
// the same number. Where no single B-tree decides, or none of its columns can be hashed, all rows do.
class ConflictKeys {
public:
    // The server's routing has set `leaf` up.
    ConflictKeys(ResultRelInfo* leaf, EState* estate);

    // The row is in the target's layout, and has been through BEFORE triggers.
    uint32 number_of(TupleTableSlot* row);

private:
    struct Column {
        int position;
        FmgrInfo hash;
        Oid collation;
        Oid ascending_type;  // for the first column, if it is an integer
    };

    void add_column(Relation index, int position);

    ResultRelInfo* leaf_;
    EState* estate_;
    IndexInfo* index_ = nullptr;
    ExprState* predicate_ = nullptr;
    TupleTableSlot* converted_ = nullptr;  // set if rows need another layout, or their generated columns
    bool generates_ = false;
    List* columns_ = NIL;
};

}  // namespace braid::write
