#include "braid/write/apply/early_batches.hpp"

#include "braid/pg/compat.hpp"
#include "braid/pg/memory.hpp"
#include "braid/pg/nodes.hpp"
#include "braid/pg/row_checks.hpp"
#include "braid/pg/unsafe/btree_pages.hpp"
#include "braid/pg/unsafe/executor_state.hpp"
#include "braid/pg/unsafe/index_internals.hpp"
#include "braid/settings.hpp"

namespace braid::write {
namespace {

// Fresh memory costs page faults, so the buffer is only as large as it takes to fill a page or two of each leaf.
constexpr size_t kLeastBuffer = 64 * 1024;
constexpr size_t kBufferPerLeaf = 16 * 1024;
constexpr size_t kRowsPerInsert = 256;
constexpr size_t kLeastRowsToSort = 16;

bool is_ordinary_heap(Relation table) {
    return table->rd_rel->relkind == RELKIND_RELATION && table->rd_rel->relam == HEAP_TABLE_AM_OID &&
           !IsCatalogRelation(table) && !RelationIsUsedAsCatalogTable(table);
}

bool has_insert_triggers(const TriggerDesc* triggers) {
    return triggers != nullptr && (triggers->trig_insert_before_row || triggers->trig_insert_after_row);
}

void add_sorted_entries(Relation table, Relation index, std::span<HeapTupleData> rows) {
    const std::span<pg::IndexEntry> entries = pg::make_array<pg::IndexEntry>(rows.size());
    for (size_t i = 0; i < rows.size(); ++i) {
        entries[i].tuple = pg::form_index_entry(table, index, &rows[i], rows[i].t_self);
    }
    pg::sort_and_add_entries(table, index, entries, pg::EntryKeys::New);
}

}  // namespace

EarlyBatches* EarlyBatches::for_statement(ModifyTableState* statement, const CodeUses& source) {
    const auto* plan = castNode(ModifyTable, statement->ps.plan);
    Assert(plan->operation == CMD_INSERT && plan->onConflictAction == ONCONFLICT_NONE);
    if (!plan->canSetTag || plan->returningLists != NIL || plan->withCheckOptionLists != NIL ||
        statement->mt_transition_capture != nullptr || statement->ps.state->es_plannedstmt->hasModifyingCTE) {
        return nullptr;
    }
    auto* batches = pg::make<EarlyBatches>(statement);
    return batches->is_harmless(source, CodePlace::Source) ? batches : nullptr;
}

EarlyBatches::EarlyBatches(ModifyTableState* statement)
    : statement_(statement),
      estate_(statement->ps.state),
      code_(RelationGetRelid(statement->rootResultRelInfo->ri_RelationDesc)),
      row_memory_(GenerationContextCreate(CurrentMemoryContext, "braid early rows", 0, kLeastBuffer / 2, kLeastBuffer)),
      scratch_(AllocSetContextCreate(CurrentMemoryContext, "braid early batch", ALLOCSET_DEFAULT_SIZES)),
      carriers_(pg::make_array<pg::TupleCarrier>(kRowsPerInsert)),
      carrier_slots_(pg::make_array<TupleTableSlot*>(kRowsPerInsert)) {
    for (size_t i = 0; i < kRowsPerInsert; ++i) {
        carriers_[i].init();
        carrier_slots_[i] = &carriers_[i].slot;
    }
}

// Whether the code cannot tell that earlier rows are not yet stored.
bool EarlyBatches::is_harmless(const CodeUses& code, CodePlace place) {
    Blockers blockers;
    CodeJudge(&code_, &blockers).check(code, place);
    return !blockers.force_fallback();
}

bool EarlyBatches::is_harmless(const char* stored_expression) {
    if (pg::has_string(harmless_expressions_, stored_expression)) {
        return true;
    }
    CodeUses code;
    code.collect(static_cast<Node*>(stringToNode(stored_expression)));
    if (!is_harmless(code, CodePlace::RowCheck)) {
        return false;
    }
    harmless_expressions_ = lappend(harmless_expressions_, pstrdup(stored_expression));
    return true;
}

bool EarlyBatches::has_only_harmless_code(const ResultRelInfo* info) {
    const TupleDesc columns = RelationGetDescr(info->ri_RelationDesc);
    bool is_fine = true;
    if (const TupleConstr* constraints = columns->constr) {
        for (const ConstrCheck& check : std::span(constraints->check, constraints->num_check)) {
            is_fine = is_fine && is_harmless(check.ccbin);
        }
        for (const AttrDefault& value : std::span(constraints->defval, constraints->num_defval)) {
            is_fine =
                is_fine && (TupleDescAttr(columns, value.adnum - 1)->attgenerated == '\0' || is_harmless(value.adbin));
        }
    }
    CodeUses code;
    for (const IndexInfo* index : std::span(info->ri_IndexRelationInfo, info->ri_NumIndices)) {
        code.collect(pg::as_node(index->ii_Expressions));
        code.collect(pg::as_node(index->ii_Predicate));
    }
    return is_fine && is_harmless(code, CodePlace::Index);
}

EarlyBatches::Leaf* EarlyBatches::open(ResultRelInfo* info) {
    if (!is_ordinary_heap(info->ri_RelationDesc) || has_insert_triggers(info->ri_TrigDesc)) {
        return nullptr;
    }
    if (info->ri_RelationDesc->rd_rel->relhasindex && info->ri_IndexRelationDescs == nullptr) {
        ExecOpenIndices(info, false);
    }
    if (!has_only_harmless_code(info)) {
        return nullptr;
    }
    auto* leaf = pg::make<Leaf>(info, nullptr, nullptr, size_t{0}, uint64{0});
    leaves_ = lappend(leaves_, leaf);
    pg::set_own_state(info, leaf);
    return leaf;
}

bool EarlyBatches::add(TupleTableSlot* row) {
    pg::reset_if_used(GetPerTupleMemoryContext(estate_));
    ResultRelInfo* info = statement_->rootResultRelInfo;
    if (statement_->mt_partition_tuple_routing != nullptr) {
        info = ExecFindPartition(statement_, info, statement_->mt_partition_tuple_routing, row, estate_);
    }
    auto* leaf = pg::own_state_of<Leaf>(info);
    if (leaf == nullptr && (leaf = open(info)) == nullptr) {
        return false;
    }
    keep(leaf, complete_and_check(info, row));
    if (buffered_weight_ >=
        std::clamp(kBufferPerLeaf * leaves_with_rows(), kLeastBuffer, settings::write_mem_bytes() / 8)) {
        flush();
    }
    return true;
}

// This follows ExecInsert(). Routing has checked the bounds of any leaf but the target itself.
TupleTableSlot* EarlyBatches::complete_and_check(ResultRelInfo* info, TupleTableSlot* row) {
    const TupleConstr* constraints = RelationGetDescr(info->ri_RelationDesc)->constr;
    if (const TupleConversionMap* map = pg::root_to_leaf_map(info, estate_)) {
        row = execute_attr_map_slot(map->attrMap, row, info->ri_PartitionTupleSlot);
    } else if (constraints != nullptr && constraints->has_generated_stored) {
        row = ExecCopySlot(ExecGetTriggerNewSlot(estate_, info), row);
    }
    pg::complete_and_check_policies(info, row, estate_);
    if (constraints != nullptr) {
        ExecConstraints(info, row, estate_);
    }
    if (info == statement_->rootResultRelInfo && info->ri_RelationDesc->rd_rel->relispartition) {
        ExecPartitionCheck(info, row, estate_, true);
    }
    return row;
}

void EarlyBatches::keep(Leaf* leaf, TupleTableSlot* row) {
    former_.measure(row, GetPerTupleMemoryContext(estate_));
    Row* kept = new (MemoryContextAllocHuge(row_memory_, sizeof(Row) + former_.size())) Row{};
    former_.store(reinterpret_cast<char*>(kept + 1), {});
    (leaf->buffered++ == 0 ? leaf->first : leaf->last->next) = kept;
    leaf->last = kept;
    buffered_weight_ += former_.weight();
}

void EarlyBatches::flush() {
    for (Leaf* leaf : pg::each<Leaf*>(leaves_)) {
        if (leaf->buffered > 0) {
            pg::in_context(scratch_, [&] { store(leaf); });
            MemoryContextReset(scratch_);
            leaf->stored += std::exchange(leaf->buffered, 0);
        }
    }
    MemoryContextReset(row_memory_);
    buffered_weight_ = 0;
}

void EarlyBatches::store(Leaf* leaf) {
    ResultRelInfo* info = leaf->info;
    const std::span<HeapTupleData> rows = pg::make_array<HeapTupleData>(leaf->buffered);
    Row* next = leaf->first;
    for (size_t first = 0; first < rows.size(); first += kRowsPerInsert) {
        const size_t count = std::min(kRowsPerInsert, rows.size() - first);
        for (size_t i = 0; i < count; ++i) {
            auto* flat = reinterpret_cast<HeapTupleHeader>(std::exchange(next, next->next) + 1);
            carriers_[i].tuple = {HeapTupleHeaderGetDatumLength(flat), {}, InvalidOid, flat};
        }
        table_multi_insert(info->ri_RelationDesc, carrier_slots_.data(), static_cast<int>(count),
                           estate_->es_output_cid, 0, nullptr);
        for (size_t i = 0; i < count; ++i) {
            (rows[first + i] = carriers_[i].tuple).t_self = carriers_[i].slot.tts_tid;
        }
    }

    List* sorted = NIL;
    for (int position = 0; position < info->ri_NumIndices && rows.size() >= kLeastRowsToSort; ++position) {
        if (pg::takes_plain_entries(info->ri_IndexRelationDescs[position], info->ri_IndexRelationInfo[position])) {
            add_sorted_entries(info->ri_RelationDesc, info->ri_IndexRelationDescs[position], rows);
            pg::skip_index_in_executor(info, position);
            sorted = lappend_int(sorted, position);
        }
    }
    if (list_length(sorted) < info->ri_NumIndices) {
        index_row_by_row(info, rows);
    }
    for (const int position : pg::each<int>(sorted)) {
        pg::skip_index_in_executor(info, position, false);
    }
}

void EarlyBatches::index_row_by_row(ResultRelInfo* info, std::span<HeapTupleData> rows) {
    TupleTableSlot* slot = MakeSingleTupleTableSlot(RelationGetDescr(info->ri_RelationDesc), &TTSOpsHeapTuple);
    for (HeapTupleData& row : rows) {
        CHECK_FOR_INTERRUPTS();
        ExecStoreHeapTuple(&row, slot, false)->tts_tableOid = RelationGetRelid(info->ri_RelationDesc);
        pg::in_context(GetPerTupleMemoryContext(estate_), [&] { pg::insert_index_entries(info, slot, estate_); });
        ResetPerTupleExprContext(estate_);
    }
    ExecDropSingleTupleTableSlot(slot);
}

void EarlyBatches::finish(WriteReport* report) {
    flush();
    const std::span<PartitionReport> partitions = pg::make_array<PartitionReport>(leaves_with_rows());
    auto partition = partitions.begin();
    for (const Leaf* leaf : pg::each<const Leaf*>(leaves_)) {
        *partition++ = {RelationGetRelid(leaf->info->ri_RelationDesc), leaf->stored, policy::only(policy::kLeader)};
        report->rows_per_writer[policy::kLeader] += leaf->stored;
        estate_->es_processed += leaf->stored;
    }
    report->merge_partitions(partitions);
    MemoryContextDelete(row_memory_);
    MemoryContextDelete(scratch_);
}

}  // namespace braid::write
