// A leaf is opened as ExecInitPartitionInfo() and ExecInitRoutingInfo() would open it, less what only the
// leader's steps need. The leader holds its lock by then.

#include "braid/write/apply/open_leaves.hpp"

#include "braid/buffer/flat_row.hpp"
#include "braid/pg/change_compat.hpp"
#include "braid/pg/memory.hpp"
#include "braid/pg/nodes.hpp"
#include "braid/pg/unsafe/executor_state.hpp"
#include "braid/pg/unsafe/index_internals.hpp"

namespace braid::write {
namespace {

// Over all writers.
constexpr size_t kMostOpenLeaves = 3072;

// A worker learns that a file skips WAL only when it first opens the relation, and only while its worker number is in
// place. Mixing logged and unlogged changes to one file would corrupt it in recovery.
void verify_wal_agreement(Relation relation) {
    if (RelationIsPermanent(relation) && RelationNeedsWAL(relation) == pg::transaction_skips_wal_for(relation)) {
        elog(ERROR, "pg_braid writers disagree on whether \"%s\" needs WAL", RelationGetRelationName(relation));
    }
}

void verify_wal_agreement(Relation table, Relation* indexes, int index_count) {
    verify_wal_agreement(table);
    std::for_each_n(indexes, index_count, [](Relation index) { verify_wal_agreement(index); });
}

// The leader's locks cover a leaf for as long as any worker lives. A copy in every worker would take more of the
// server's lock table than stock does. An index that the leader has not locked is newer than its lock on the leaf, and
// so comes from a concurrent build, which waits for that lock before anyone may write to it.
void leave_locking_to_leader(Relation table, Relation* indexes, int index_count) {
    const auto unlock = [](Relation relation) {
        while (IsParallelWorker() && CheckRelationLockedByMe(relation, RowExclusiveLock, false)) {
            UnlockRelationOid(RelationGetRelid(relation), RowExclusiveLock);
        }
    };
    unlock(table);
    std::for_each_n(indexes, index_count, unlock);
}

LOCKMODE own_lock() { return IsParallelWorker() ? NoLock : RowExclusiveLock; }

// Only the indexes that are kept up row by row are left to the server's routine.
void set_indexes_apart(OpenLeaf* leaf, const IndexUpkeep& upkeep) {
    const std::span<Relation> indexes(leaf->info.ri_IndexRelationDescs, leaf->info.ri_NumIndices);
    size_t skipped = 0;
    const auto skip = [&](Oid oid) {
        const auto found = std::ranges::find(indexes, oid, &RelationData::rd_id);
        if (found == indexes.end()) {
            elog(ERROR, "pg_braid writers disagree on the indexes of \"%s\"", RelationGetRelationName(leaf->table()));
        }
        const auto position = static_cast<int>(found - indexes.begin());
        pg::skip_index_in_executor(&leaf->info, position);
        ++skipped;
        return position;
    };
    for (const Oid oid : without_padding(upkeep.in_sorted_runs)) {
        leaf->sorted_positions[leaf->sorted_count++] = skip(oid);
    }
    std::ranges::for_each(without_padding(upkeep.built_afterwards), skip);
    std::ranges::for_each(without_padding(upkeep.by_leader), skip);
    leaf->has_row_by_row_indexes = skipped < indexes.size();
}

List* arbiters_for(const OpenLeaf* leaf, std::span<const Oid> of_target) {
    List* arbiters = NIL;
    for (Relation index : std::span(leaf->info.ri_IndexRelationDescs, leaf->info.ri_NumIndices)) {
        const Oid oid = RelationGetRelid(index);
        const List* family = lcons_oid(oid, index->rd_rel->relispartition ? get_partition_ancestors(oid) : NIL);
        if (std::ranges::any_of(of_target, [&](Oid arbiter) { return list_member_oid(family, arbiter); })) {
            arbiters = lappend_oid(arbiters, oid);
        }
    }
    if (arbiters == NIL) {
        elog(ERROR, "\"%s\" lacks an index for ON CONFLICT", RelationGetRelationName(leaf->table()));
    }
    return arbiters;
}

}  // namespace

OpenLeaves::OpenLeaves(const Setup& setup)
    : setup_(setup),
      memory_(CurrentMemoryContext),
      by_lane_(pg::make_array<OpenLeaf*>(setup.leaves.size())),
      in_order_(pg::make_array<OpenLeaf*>(setup.plan.is_attempt() ? setup.leaves.size()
                                                                  : kMostOpenLeaves / setup.plan.writers)) {}

OpenLeaf* OpenLeaves::displaced_by(LaneId lane) const {
    return by_lane_[lane] == nullptr ? in_order_[opened_ % in_order_.size()] : nullptr;
}

bool OpenLeaves::open(LaneId lane) {
    if (by_lane_[lane] != nullptr) {
        return true;
    }
    if (!setup_.locks->await(lane, LeafLockRequests::kHeap)) {
        return false;
    }
    OpenLeaf*& place = in_order_[opened_++ % in_order_.size()];
    if (place != nullptr) {
        close(place);
    }
    MemoryContext memory = AllocSetContextCreate(memory_, "braid leaf", ALLOCSET_SMALL_SIZES);
    by_lane_[lane] = place = pg::in_context(memory, [&] { return make_leaf(lane, memory); });
    return true;
}

// CheckValidResultRel() has nothing to check for an INSERT into an ordinary table, and the survey admits no other.
OpenLeaf* OpenLeaves::make_leaf(LaneId lane, MemoryContext memory) {
    const LeafFacts& facts = setup_.leaves[lane];
    Assert(!facts.is_foreign);
    auto* leaf = pg::make<OpenLeaf>();
    leaf->lane = lane;
    leaf->memory = memory;
    const bool routed = facts.oid != setup_.target.table;
    leaf->checks_rows = !setup_.plan.work.checks_rows;
    leaf->check_bounds_first = routed && facts.check_bounds && !facts.has_before_trigger;
    leaf->check_bounds_last = routed ? facts.has_before_trigger : facts.check_bounds;

    Relation table = table_open(facts.oid, RowExclusiveLock);
    pg::with_query_memory(setup_.estate, memory, [&] { leaf->from_target = init_info(&leaf->info, table); });
    leaf->fires_triggers =
        facts.has_before_trigger && !setup_.plan.work.prepares_rows && leaf->info.ri_TrigDesc != nullptr;
    prepare_policies(leaf);
    leaf->slot = MakeSingleTupleTableSlot(RelationGetDescr(table), &TTSOpsHeapTuple);
    leaf->growth = LeafGrowth(table, facts.has_new_file, &setup_.extents[lane], setup_.buffer_ring);
    if (setup_.plan.events.stores_rows()) {
        open_indexes(leaf);
    }
    verify_wal_agreement(table, leaf->info.ri_IndexRelationDescs, leaf->info.ri_NumIndices);
    // A worker's router and parser go on using a leaf that is the target itself.
    if (routed) {
        leave_locking_to_leader(table, leaf->info.ri_IndexRelationDescs, leaf->info.ri_NumIndices);
    }
    return leaf;
}

// Through the target, error details show only what the user's privileges on it allow.
TupleConversionMap* OpenLeaves::init_info(ResultRelInfo* info, Relation table) const {
    if (RelationGetRelid(table) == setup_.target.table) {
        InitResultRelInfo(info, table, setup_.root->ri_RangeTableIndex, nullptr, 0);
        return nullptr;
    }
    InitResultRelInfo(info, table, 0, setup_.root, 0);
    return pg::init_root_to_leaf_map(info, setup_.estate);
}

void OpenLeaves::open_indexes(OpenLeaf* leaf) const {
    ExecOpenIndices(&leaf->info, setup_.plan.applier == ApplierKind::Conflicts);
    if (const std::span<const Oid> arbiters = without_padding(setup_.target.arbiters); !arbiters.empty()) {
        leaf->arbiters = arbiters_for(leaf, arbiters);
    }
    set_indexes_apart(leaf, setup_.locks->upkeep_of(leaf->lane));
}

void OpenLeaves::prepare_policies(OpenLeaf* leaf) const {
    if (setup_.policies == NIL) {
        return;
    }
    const AttrMap* map =
        pg::attribute_map(RelationGetDescr(leaf->table()), RelationGetDescr(setup_.root->ri_RelationDesc));
    bool has_whole_row = false;
    leaf->info.ri_WithCheckOptions = castNode(
        List, map_variable_attnos(pg::as_node(setup_.policies), static_cast<int>(setup_.target.range_table_index), 0,
                                  map, leaf->table()->rd_rel->reltype, &has_whole_row));
    for (const WithCheckOption* policy : pg::each<const WithCheckOption*>(leaf->info.ri_WithCheckOptions)) {
        leaf->info.ri_WithCheckOptionExprs =
            lappend(leaf->info.ri_WithCheckOptionExprs, ExecInitQual(castNode(List, policy->qual), nullptr));
    }
}

void OpenLeaves::prepare_toast(OpenLeaf* leaf) {
    if (std::exchange(leaf->toast_is_ready, true) || !OidIsValid(leaf->table()->rd_rel->reltoastrelid)) {
        return;
    }
    setup_.locks->await(leaf->lane, LeafLockRequests::kToast);
    pg::in_context(leaf->memory, [&] { leaf->toast.open(leaf->table()->rd_rel->reltoastrelid, RowExclusiveLock); });
    verify_wal_agreement(leaf->toast.table, leaf->toast.indexes, leaf->toast.index_count);
}

void OpenLeaves::open_toast_sources(TupleTableSlot* row) {
    slot_getallattrs(row);
    buffer::for_each_external_value(
        row->tts_tupleDescriptor, row->tts_values, row->tts_isnull, [&](int /*column*/, varlena* pointer) {
            bool is_open = !VARATT_IS_EXTERNAL_ONDISK(pointer);
            for (const pg::OpenToast* source : pg::each<const pg::OpenToast*>(toast_sources_)) {
                is_open = is_open || RelationGetRelid(source->table) == buffer::toast_table_of(pointer);
            }
            if (!is_open) {
                auto* source = pg::make<pg::OpenToast>();
                source->open(buffer::toast_table_of(pointer), AccessShareLock);
                toast_sources_ = lappend(toast_sources_, source);
            }
        });
}

void OpenLeaves::close_toast_sources() {
    for (const pg::OpenToast* source : pg::each<const pg::OpenToast*>(std::exchange(toast_sources_, NIL))) {
        source->close(AccessShareLock);
    }
}

void OpenLeaves::drop_toast_locks(const OpenLeaf* leaf) {
    if (leaf->toast.table != nullptr) {
        leave_locking_to_leader(leaf->toast.table, leaf->toast.indexes, leaf->toast.index_count);
    }
}

// In the leader this gives up only the lock counts taken in make_leaf(). Those from LeafLocks stay.
void OpenLeaves::close(OpenLeaf* leaf) {
    LeafStatistics& statistics = setup_.statistics[leaf->lane];
    if (leaf->toast.table != nullptr) {
        statistics.toast.hand_over(leaf->toast.table);
        leaf->toast.close(own_lock());
    }
    statistics.heap.hand_over(leaf->table());
    ExecDropSingleTupleTableSlot(leaf->slot);
    for (int i = 0; i < leaf->info.ri_NumIndices; ++i) {  // as ExecCloseIndices() does
        pg::finish_index_inserts(leaf->info.ri_IndexRelationDescs[i], leaf->info.ri_IndexRelationInfo[i]);
        index_close(leaf->info.ri_IndexRelationDescs[i], own_lock());
    }
    table_close(leaf->table(), own_lock());
    by_lane_[leaf->lane] = nullptr;
    pg::forget_generated_columns(setup_.estate);
    MemoryContextDelete(leaf->memory);
}

void OpenLeaves::close_all() {
    for (OpenLeaf* leaf : all()) {
        close(leaf);
    }
}

}  // namespace braid::write
