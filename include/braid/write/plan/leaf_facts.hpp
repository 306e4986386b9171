#pragma once

// Plain values with no server header, so that a WritePlan can be decided in a unit test.

#include <cstdint>

#include "braid/policy/dispatcher.hpp"

namespace braid::write {

// What a statement may do to a row.
struct RowEvents {
    bool inserts = true;
    bool updates = false;
    bool deletes = false;

    [[nodiscard]] bool changes_rows() const { return updates || deletes; }
    [[nodiscard]] bool stores_rows() const { return inserts || updates; }
};

// The steps of a write that only its leader may take.
struct LeaderWork {
    bool before_rows;     // reading the source outside parallel mode, as a sequence needs, and the next two steps
    bool prepares_rows;   // BEFORE triggers and row-level security, which are otherwise the writers'
    bool checks_rows;     // generated columns and constraints too
    bool after_rows;      // AFTER triggers, key checks, transition tables, view options, RETURNING, some indexes
    bool after_triggers;  // the user's own, which could delete a row before its keys are checked
    bool keeps_order;     // ON CONFLICT and foreign leaves, which need a single producer
    bool checks_updates_afterwards;  // against row-level security
    // These are steps only where WritePlan::decide() finds no better way.
    bool plain_keys;  // foreign keys that a writer can check
    bool other_keys;
    bool draws_from_sequences;  // in a source that runs only built-in code

    // Each step of a row comes after those before it, so they are the leader's too.
    void take_preparing() { before_rows = prepares_rows = true; }
    void take_checking() { before_rows = prepares_rows = checks_rows = true; }

    [[nodiscard]] bool needs_rounds() const { return before_rows || after_rows || keeps_order; }

    [[nodiscard]] LeaderWork with(const LeaderWork& other) const {
        return {before_rows || other.before_rows,
                prepares_rows || other.prepares_rows,
                checks_rows || other.checks_rows,
                after_rows || other.after_rows,
                after_triggers || other.after_triggers,
                keeps_order || other.keeps_order,
                checks_updates_afterwards || other.checks_updates_afterwards,
                plain_keys || other.plain_keys,
                other_keys || other.other_keys,
                draws_from_sequences || other.draws_from_sequences};
    }

    [[nodiscard]] bool covers(const LeaderWork& other) const { return with(other) == *this; }
    bool operator==(const LeaderWork&) const = default;
};

// What the survey of the target found out about one leaf, that is, one table that stores rows.
struct LeafFacts {
    uint32_t oid;
    policy::Access access;
    // Sorted runs write to its indexes from outside its lane. That is unsafe for an index on which the leader would
    // skip the extension lock.
    bool allows_sorted_runs;
    // Routing alone does not prove that a row belongs here: the leaf was named directly, or is a default partition,
    // whose bounds a concurrent ATTACH can narrow.
    bool check_bounds;
    bool has_parent_below_target;
    bool has_referenced_parent;  // below the target, by a foreign key of its own; stock refuses to move its rows
    bool has_indexes;
    bool has_brin_index;
    bool has_triggers;
    bool has_before_trigger;  // for inserts; it may change the row's key
    bool has_new_file;        // in this transaction
    // No other session can reach its file, and that has no free space: it is new, or else empty and temporary.
    bool has_private_file;
    // The leader takes no lock to extend its heap or TOAST table. Only set for a new file.
    bool is_extended_without_lock;
    bool is_logged;
    bool is_temporary;
    bool is_foreign;
    bool is_plain_postgres_fdw;  // with no trigger; sending it rows is known to work in parallel mode
};

}  // namespace braid::write
