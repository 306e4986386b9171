#pragma once

#include "braid/write/plan/write_plan.hpp"
#include "braid/write/plan/write_target.hpp"

namespace braid::write {

constexpr size_t kMostSortedIndexes = 8;
constexpr size_t kMostReloadIndexes = 16;
constexpr size_t kMostLeadersIndexes = 16;

// Whether it is a GIN index with fastupdate on. The list is guarded by a page lock, and those do not conflict within a
// lock group. So either all writers pass the list by, in sorted runs, or the leaf takes one writer at a time.
bool has_pending_list(Oid index);

// Whether a row can conflict with another in this index.
bool is_constraint(Oid index);

// The indexes of one leaf to which its writers do not add entries row by row. The lists are padded with InvalidOid.
struct IndexUpkeep {
    std::array<Oid, kMostLeadersIndexes> by_leader;  // between rounds
    std::array<Oid, kMostReloadIndexes> built_afterwards;
    std::array<Oid, kMostSortedIndexes> in_sorted_runs;

    // For the leader, once it has locked the leaf and its indexes. Nothing if writers cannot leave `leaders_indexes`
    // out.
    static std::optional<IndexUpkeep> choose(Relation table, const LeafFacts& facts, const List* leaders_indexes,
                                             const WritePlan& plan);
};

}  // namespace braid::write
