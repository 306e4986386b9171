#pragma once

#include "braid/pg/index_entries.hpp"
#include "braid/write/apply/open_leaves.hpp"
#include "braid/write/plan/foreign_key.hpp"
#include "braid/write/shared/shared_parts.hpp"

namespace braid::write {

// Checks the foreign keys of a writer's new rows. It looks a batch's keys up in the order of the parent's index, and
// locks each parent row as the server's check does. It only ever says yes, and does not wait for a parent row: a key
// that is missing, being changed or unusual is a doubt, which the server's own trigger settles and words.
class KeyChecks {
public:
    KeyChecks(const SharedParts& shared, KeyDoubts* doubts, EState* estate);

    // The rows are stored, and have their places in t_self. This leaves garbage in the current memory context.
    void check(OpenLeaf* leaf, std::span<HeapTuple> rows, std::span<const uint64> lines);
    // Between rounds, code in the leader may delete a parent row despite its lock.
    void end_round() { locked_keys_.clear(); }
    void close();

private:
    struct Parent {
        Relation table;
        Relation index;
        TupleTableSlot* locked_row;
    };
    struct Key {
        ForeignKey facts;
        Parent* parent;  // null if it is no longer plain
    };

    List* keys_of(const OpenLeaf* leaf);
    Parent* open_parent(const ForeignKey& key);
    void check_key(const Key& key, TupleTableSlot* slot, std::span<HeapTuple> rows, std::span<bool> doubtful);
    bool lock(const Parent& parent, ItemPointerData place);

    KeyDoubts* doubts_;
    std::span<Gate> parent_gates_;
    EState* estate_;
    MemoryContext memory_ = CurrentMemoryContext;
    policy::KeySet locked_keys_;
    StringInfoData image_{};
    List* parents_ = NIL;
};

// For the leader at the end of the write: queues the server's own checks.
void queue_key_checks(std::span<KeyDoubts::Row> doubts, std::span<const LeafFacts> leaves, EState* statement);

}  // namespace braid::write
