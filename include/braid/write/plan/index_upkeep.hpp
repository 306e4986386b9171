#pragma once

#include "braid/write/plan/write_plan.hpp"
#include "braid/write/plan/write_target.hpp"

namespace braid::write {

constexpr size_t kMostSortedIndexes = 8;
constexpr size_t kMostReloadIndexes = 16;

// The indexes of one leaf that do not get their entries row by row. Both lists are padded with InvalidOid.
struct IndexUpkeep {
    std::array<Oid, kMostReloadIndexes> built_afterwards;
    std::array<Oid, kMostSortedIndexes> in_sorted_runs;

    // For the leader, once it has locked the leaf and its indexes.
    static IndexUpkeep choose(Relation table, const LeafFacts& facts, const WritePlan& plan);
};

}  // namespace braid::write
