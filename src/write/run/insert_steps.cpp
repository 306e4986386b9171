#include "braid/write/run/insert_steps.hpp"

#include "braid/buffer/flat_row.hpp"
#include "braid/pg/change_compat.hpp"
#include "braid/pg/compat.hpp"
#include "braid/pg/memory.hpp"
#include "braid/pg/row_checks.hpp"

namespace braid::write {
namespace {

// Stock returns the values that it was given. The stored row points into the target's TOAST table, which may be
// truncated or dropped before the receiver is done with the row.
TupleTableSlot* with_values_in_memory(TupleTableSlot* row, EState* estate) {
    pg::in_context(GetPerTupleMemoryContext(estate), [&] {
        buffer::for_each_external_value(
            row->tts_tupleDescriptor, row->tts_values, row->tts_isnull,
            [&](int column, varlena* pointer) { row->tts_values[column] = PointerGetDatum(detoast_attr(pointer)); });
    });
    return row;
}

}  // namespace

InsertSteps::InsertSteps(ModifyTableState* statement, const WritePlan& plan, std::span<const LeafFacts> leaves,
                         BufferAccessStrategy ring, LeadersIndexes* indexes)
    : statement_(statement),
      estate_(statement->ps.state),
      plan_(plan),
      facts_(leaves),
      leaves_(pg::make_array<Leaf>(facts_.size())),
      target_slot_(ExecInitExtraTupleSlot(estate_, RelationGetDescr(statement->rootResultRelInfo->ri_RelationDesc),
                                          &TTSOpsVirtual)),
      reader_(ring),
      indexes_(indexes) {}

ResultRelInfo* InsertSteps::route(TupleTableSlot* row) {
    ResultRelInfo* root = statement_->rootResultRelInfo;
    if (root->ri_RelationDesc->rd_rel->relkind != RELKIND_PARTITIONED_TABLE) {
        return root;
    }
    // As ExecCrossPartitionUpdate() sets it up.
    if (statement_->mt_partition_tuple_routing == nullptr) {
        statement_->mt_partition_tuple_routing = ExecSetupPartitionTupleRouting(estate_, root->ri_RelationDesc);
        statement_->mt_root_tuple_slot = table_slot_create(root->ri_RelationDesc, nullptr);
    }
    return ExecFindPartition(statement_, root, statement_->mt_partition_tuple_routing, row, estate_);
}

void InsertSteps::open(LaneId lane, TupleTableSlot* row) {
    Leaf& leaf = leaves_[lane];
    leaf.info = route(row);
    if (RelationGetRelid(leaf.info->ri_RelationDesc) != facts_[lane].oid) {
        elog(ERROR, "pg_braid and the server route a row to different partitions");
    }
    if (!plan_.work.after_triggers) {
        leaf.foreign_keys = ForeignKeyFilter::keys_of(leaf.info, plan_.writers_check_keys);
    }
    if (leaf.foreign_keys != NIL && key_filter_ == nullptr && !plan_.writers_check_keys) {
        key_filter_ = pg::make<ForeignKeyFilter>(plan_.memory.round_bytes);
    }
}

TupleTableSlot* InsertSteps::before(LaneId lane, TupleTableSlot* row) {
    if (!plan_.work.prepares_rows && !plan_.work.after_rows) {
        return row;
    }
    if (leaves_[lane].info == nullptr) {
        open(lane, row);
    }
    ResultRelInfo* leaf = leaves_[lane].info;
    const bool has_triggers = leaf->ri_TrigDesc != nullptr && leaf->ri_TrigDesc->trig_insert_before_row;
    if (!plan_.work.prepares_rows || (!has_triggers && leaf->ri_WithCheckOptions == NIL && !plan_.work.checks_rows)) {
        return row;
    }

    Assert(!IsInParallelMode());
    TupleTableSlot* slot = ExecGetTriggerNewSlot(estate_, leaf);
    const TupleConversionMap* to_leaf = pg::root_to_leaf_map(leaf, estate_);
    slot = to_leaf != nullptr ? execute_attr_map_slot(to_leaf->attrMap, row, slot) : ExecCopySlot(slot, row);
    ExecMaterializeSlot(slot);
    if (has_triggers && !ExecBRInsertTriggers(estate_, leaf, slot)) {
        return nullptr;
    }
    // A policy may read generated columns. Unless the checks are made here too, the writer computes them again.
    if (leaf->ri_WithCheckOptions != NIL || plan_.work.checks_rows) {
        pg::complete_and_check_policies(leaf, slot, estate_);
    }
    if (plan_.work.checks_rows && RelationGetDescr(leaf->ri_RelationDesc)->constr != nullptr) {
        ExecConstraints(leaf, slot, estate_);
    }
    if (plan_.work.checks_rows && (facts_[lane].check_bounds || has_triggers)) {
        ExecPartitionCheck(leaf, slot, estate_, true);
    }
    return to_leaf != nullptr ? execute_attr_map_slot(ExecGetChildToRootMap(leaf)->attrMap, slot, target_slot_) : slot;
}

List* deferred_indexes(ModifyTableState* statement, ResultRelInfo* leaf, TupleTableSlot* row) {
    EState* estate = statement->ps.state;
    if (leaf->ri_IndexRelationDescs == nullptr) {
        ExecOpenIndices(leaf, castNode(ModifyTable, statement->ps.plan)->onConflictAction != ONCONFLICT_NONE);
    }
    ExprContext* context = GetPerTupleExprContext(estate);
    context->ecxt_scantuple = row;
    List* indexes = NIL;
    for (int i = 0; i < leaf->ri_NumIndices; ++i) {
        IndexInfo* index = leaf->ri_IndexRelationInfo[i];
        if (leaf->ri_IndexRelationDescs[i]->rd_index->indimmediate) {
            continue;
        }
        if (index->ii_PredicateState == nullptr) {
            index->ii_PredicateState = ExecPrepareQual(index->ii_Predicate, estate);
        }
        if (ExecQual(index->ii_PredicateState, context)) {
            indexes = lappend_oid(indexes, RelationGetRelid(leaf->ri_IndexRelationDescs[i]));
        }
    }
    return indexes;
}

TupleTableSlot* InsertSteps::after(LaneId lane, const RowOutcome& outcome) {
    ResultRelInfo* leaf = leaves_[lane].info;
    Assert(leaf != nullptr && !IsInParallelMode());
    const List* foreign_keys = filters_keys_ ? leaves_[lane].foreign_keys : NIL;
    HeapTuple stored = reader_.read(leaf->ri_RelationDesc, ItemPointerGetBlockNumberNoCheck(&outcome.place),
                                    ItemPointerGetOffsetNumberNoCheck(&outcome.place));
    TupleTableSlot* row = ExecStoreBufferHeapTuple(stored, ExecGetReturningSlot(estate_, leaf), reader_.buffer());

    List* to_recheck = list_concat_copy(
        indexes_ != nullptr ? indexes_->add_entries(lane, leaf->ri_RelationDesc, row, pg::NewEntries::All) : NIL,
        outcome.needs_recheck ? deferred_indexes(statement_, leaf, row) : NIL);
    if (statement_->mt_transition_capture != nullptr) {
        statement_->mt_transition_capture->tcs_original_insert_tuple = nullptr;  // left from a row on the stock path
    }
    if (plan_.writers_check_keys) {
        ForeignKeyFilter::hide_all(foreign_keys);
    } else if (foreign_keys != NIL) {
        key_filter_->hide_known_keys(foreign_keys, row);
    }
    ExecARInsertTriggers(estate_, leaf, row, to_recheck, statement_->mt_transition_capture);
    ForeignKeyFilter::show_all(foreign_keys);
    list_free(to_recheck);

    if (leaf->ri_WithCheckOptions != NIL) {
        ExecWithCheckOptions(WCO_VIEW_CHECK, leaf, row, estate_);
    }
    if (leaf->ri_projectReturning == nullptr) {
        ExecClearTuple(row);
        return nullptr;
    }
    return with_values_in_memory(pg::project_returning(leaf, nullptr, row, estate_), estate_);
}

void InsertSteps::finish(bool others_have_written) {
    if (indexes_ != nullptr) {
        indexes_->close();
    }
    if (key_filter_ != nullptr && others_have_written) {
        key_filter_->verify_witnesses();
    }
}

}  // namespace braid::write
