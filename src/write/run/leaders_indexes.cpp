#include "braid/write/run/leaders_indexes.hpp"

#include "braid/pg/compat.hpp"
#include "braid/pg/memory.hpp"
#include "braid/pg/unsafe/index_internals.hpp"

namespace braid::write {

LeadersIndexes::LeadersIndexes(const LeafLocks* locks, size_t lanes, EState* estate)
    : locks_(locks), estate_(estate), leaves_(pg::make_array<ResultRelInfo*>(lanes)) {}

List* LeadersIndexes::add_entries(LaneId lane, Relation table, TupleTableSlot* row, pg::NewEntries entries) {
    const std::span<const Oid> indexes = without_padding(locks_->upkeep_of(lane).by_leader);
    if (indexes.empty() || entries == pg::NewEntries::None) {
        return NIL;
    }
    Assert(!IsInParallelMode());
    ResultRelInfo*& leaf = leaves_[lane];
    if (leaf == nullptr) {
        leaf = makeNode(ResultRelInfo);
        InitResultRelInfo(leaf, table, 0, nullptr, 0);
        ExecOpenIndices(leaf, false);
        for (int position = 0; position < leaf->ri_NumIndices; ++position) {
            if (std::ranges::count(indexes, RelationGetRelid(leaf->ri_IndexRelationDescs[position])) == 0) {
                pg::skip_index_in_executor(leaf, position);
            }
        }
    }
    return pg::in_context(GetPerTupleMemoryContext(estate_), [&] {
        return entries == pg::NewEntries::All ? pg::insert_index_entries(leaf, row, estate_)
                                              : pg::index_new_version(leaf, row, estate_, entries);
    });
}

void LeadersIndexes::close() {
    for (ResultRelInfo* leaf : leaves_) {
        if (leaf != nullptr) {
            ExecCloseIndices(leaf);
        }
    }
}

}  // namespace braid::write
