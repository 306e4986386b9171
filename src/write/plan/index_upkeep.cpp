#include "braid/write/plan/index_upkeep.hpp"

#include "braid/pg/catalog.hpp"
#include "braid/pg/nodes.hpp"

namespace braid::write {
namespace {

// A build cannot defer a conflict. An open index may be in a scan. GiST would be built by sorting, into another shape,
// on which searches and SERIALIZABLE's page locks behave differently.
bool can_be_built_afterwards(Relation index) {
    const FormData_pg_index* form = index->rd_index;
    return index->rd_refcnt == 1 && index->rd_rel->relam != GIST_AM_OID && form->indisvalid && form->indimmediate &&
           !form->indisexclusion && RelationGetIndexExpressions(index) == NIL &&
           RelationGetIndexPredicate(index) == NIL;
}

bool is_plain_btree(HeapTuple row, Form_pg_index index) {
    const bool is_btree =
        pg::access_method_of(index->indexrelid) == BTREE_AM_OID && !ReindexIsProcessingIndex(index->indexrelid);
    // A valid index stays ready for inserts for as long as the leader has its table locked.
    return is_btree && index->indisvalid && index->indisready && index->indimmediate && !index->indisexclusion &&
           heap_attisnull(row, Anum_pg_index_indexprs, nullptr) && heap_attisnull(row, Anum_pg_index_indpred, nullptr);
}

// A reload is a load into a leaf that is empty and whose file is new in this transaction. No other session can reach
// it.
bool is_reload(Relation table) { return pg::has_new_file(table) && RelationGetNumberOfBlocks(table) == 0; }

void choose_built_afterwards(Relation table, IndexUpkeep* upkeep) {
    size_t chosen = 0;
    for (const Oid oid : pg::each<Oid>(RelationGetIndexList(table))) {
        Relation index = index_open(oid, AccessShareLock);
        if (chosen < kMostReloadIndexes && std::ranges::count(upkeep->by_leader, oid) == 0 &&
            can_be_built_afterwards(index)) {
            upkeep->built_afterwards[chosen++] = oid;
        }
        index_close(index, AccessShareLock);
    }
}

bool is_valid_gin(Form_pg_index index) {
    return pg::access_method_of(index->indexrelid) == GIN_AM_OID && !ReindexIsProcessingIndex(index->indexrelid) &&
           index->indisvalid && index->indisready;
}

bool is_set_apart(Oid index, const IndexUpkeep& upkeep) {
    return std::ranges::count(upkeep.by_leader, index) + std::ranges::count(upkeep.built_afterwards, index) +
               std::ranges::count(upkeep.in_sorted_runs, index) >
           0;
}

// GIN comes first, since it may have no other way.
void choose_in_sorted_runs(Relation table, bool unique_too, IndexUpkeep* upkeep) {
    size_t chosen = 0;
    for (const bool wants_gin : {true, false}) {
        for (const Oid index : pg::each<Oid>(RelationGetIndexList(table))) {
            pg::with_cached_row<Form_pg_index>(INDEXRELID, index, [&](HeapTuple row, Form_pg_index form) {
                if (chosen < kMostSortedIndexes && !is_set_apart(index, *upkeep) &&
                    (wants_gin ? is_valid_gin(form)
                               : is_plain_btree(row, form) && (unique_too || !form->indisunique))) {
                    upkeep->in_sorted_runs[chosen++] = index;
                }
            });
        }
    }
}

}  // namespace

bool has_pending_list(Oid index) {
    bool found = false;
    pg::with_cached_row<Form_pg_class>(RELOID, index, [&](HeapTuple row, Form_pg_class form) {
        if (form->relam == GIN_AM_OID) {
            const auto* options = reinterpret_cast<GinOptions*>(
                ginoptions(pg::column_of(row, RELOID, Anum_pg_class_reloptions).value_or(0), false));
            found = options == nullptr ? GIN_DEFAULT_USE_FASTUPDATE : options->useFastUpdate;
        }
    });
    return found;
}

bool is_constraint(Oid index) {
    bool found = false;
    pg::with_cached_row<Form_pg_index>(INDEXRELID, index, [&](HeapTuple /*row*/, Form_pg_index form) {
        found = form->indisunique || form->indisexclusion;
    });
    return found;
}

std::optional<IndexUpkeep> IndexUpkeep::choose(Relation table, const LeafFacts& facts, const List* leaders_indexes,
                                               const WritePlan& plan) {
    Assert(!IsParallelWorker() && CheckRelationLockedByMe(table, RowExclusiveLock, true));
    IndexUpkeep upkeep{};
    size_t count = 0;
    for (const Oid index : pg::each<Oid>(leaders_indexes)) {
        if (count == kMostLeadersIndexes || (plan.is_attempt() && is_constraint(index))) {
            return std::nullopt;
        }
        // One that is being dropped is no longer in the table's list.
        if (list_member_oid(RelationGetIndexList(table), index)) {
            upkeep.by_leader[count++] = index;
        }
    }
    if (plan.builds_reload_indexes && !facts.is_foreign && is_reload(table)) {
        choose_built_afterwards(table, &upkeep);
    }
    if (plan.uses_sorted_runs() && facts.allows_sorted_runs) {
        // Under ON CONFLICT each row must find the keys of those before it.
        choose_in_sorted_runs(table, plan.applier != ApplierKind::Conflicts, &upkeep);
    }
    for (const Oid index : pg::each<Oid>(RelationGetIndexList(table))) {
        if (facts.access != policy::Access::OneWriter && !is_set_apart(index, upkeep) && has_pending_list(index)) {
            return std::nullopt;
        }
    }
    return upkeep;
}

}  // namespace braid::write
