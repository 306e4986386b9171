#include "braid/write/open_leaves.hpp"

#include "braid/pg/compat.hpp"
#include "braid/pg/memory.hpp"
#include "braid/write/conflicts.hpp"

namespace braid::write {
namespace {

// Over all writers. With the leader's lock on each of 5,000 indexed partitions, this fits the default lock table.
constexpr size_t kMostOpenLeaves = 3072;

// A worker learns that a file skips WAL only when it first opens the relation, and only outside the insert mask.
// Mixing logged and unlogged changes to one file would corrupt it in recovery.
void verify_wal_agreement(Relation relation) {
    if (RelationIsPermanent(relation) && RelationNeedsWAL(relation) == pg::transaction_skips_wal_for(relation)) {
        elog(ERROR, "pg_braid writers disagree on whether \"%s\" needs WAL", RelationGetRelationName(relation));
    }
}

void verify_wal_agreement(Relation table, Relation* indexes, int index_count) {
    verify_wal_agreement(table);
    std::for_each_n(indexes, index_count, [](Relation index) { verify_wal_agreement(index); });
}

// A worker would commit its counts when it exits, whatever becomes of the transaction.
void hand_statistics_to_leader(Relation table, pg_atomic_uint64* total) {
    if (IsParallelWorker() && table->pgstat_info != nullptr && table->pgstat_info->trans != nullptr) {
        pg_atomic_fetch_add_u64(total, std::exchange(table->pgstat_info->trans->tuples_inserted, 0));
    }
}

void set_indexes_apart(OpenLeaf* leaf, const SharedLeaf& shared) {
    const std::span<Relation> indexes(leaf->info.ri_IndexRelationDescs, leaf->info.ri_NumIndices);
    const auto skip = [&](Oid oid) {
        const auto found = std::ranges::find(indexes, oid, &RelationData::rd_id);
        if (found == indexes.end()) {
            elog(ERROR, "pg_braid writers disagree on the indexes of \"%s\"", RelationGetRelationName(leaf->table()));
        }
        const auto position = static_cast<int>(found - indexes.begin());
        leaf->info.ri_IndexRelationInfo[position]->ii_ReadyForInserts = false;
        return position;
    };
    for (const Oid oid : used_part(shared.sorted_indexes)) {
        leaf->sorted_positions[leaf->sorted_count++] = skip(oid);
    }
    std::ranges::for_each(used_part(shared.late_indexes), skip);
    leaf->late_count = used_part(shared.late_indexes).size();
}

}  // namespace

OpenLeaves::OpenLeaves(SharedLoad* load, LeafLocks* locks, ResultRelInfo* target, EState* estate)
    : load_(load),
      locks_(locks),
      target_(target),
      estate_(estate),
      memory_(CurrentMemoryContext),
      by_lane_(pg::make_array<OpenLeaf*>(load->leaves().size())),
      ring_(pg::make_array<OpenLeaf*>(kMostOpenLeaves / load->spec.writers)) {}

OpenLeaf* OpenLeaves::displaced_by(LaneId lane) const {
    return by_lane_[lane] == nullptr ? ring_[opened_ % ring_.size()] : nullptr;
}

OpenLeaf* OpenLeaves::get(LaneId lane) {
    if (by_lane_[lane] != nullptr) {
        return by_lane_[lane];
    }
    if (!locks_->await(lane, LeafLocks::kHeap)) {
        return nullptr;
    }
    OpenLeaf*& place = ring_[opened_++ % ring_.size()];
    if (place != nullptr) {
        close(place);
    }
    return by_lane_[lane] = place = open(lane);
}

// CheckValidResultRel() has nothing to check for an INSERT into an ordinary table, and the survey admits no other.
OpenLeaf* OpenLeaves::open(LaneId lane) {
    const LeafFacts& facts = load_->leaves()[lane].facts;
    MemoryContext memory = AllocSetContextCreate(memory_, "braid leaf", ALLOCSET_SMALL_SIZES);
    return pg::in_context(memory, [&] {
        auto* leaf = pg::make<OpenLeaf>();
        leaf->lane = lane;
        leaf->memory = memory;
        const bool routed = facts.oid != load_->spec.target;
        leaf->check_bounds_first = routed && facts.check_bounds && !facts.has_before_trigger;
        leaf->check_bounds_last = routed ? facts.has_before_trigger : facts.check_bounds;

        // Through the target, error details show only what the user's privileges on it allow.
        Relation table = table_open(facts.oid, RowExclusiveLock);
        if (!routed) {
            InitResultRelInfo(&leaf->info, table, target_->ri_RangeTableIndex, nullptr, 0);
        } else {
            InitResultRelInfo(&leaf->info, table, 0, target_, 0);
            in_leaf_memory(leaf, estate_, [&] { leaf->from_target = pg::init_root_to_leaf_map(&leaf->info, estate_); });
        }
        leaf->slot = MakeSingleTupleTableSlot(RelationGetDescr(table), &TTSOpsHeapTuple);
        leaf->growth = LeafGrowth(table, &load_->leaves()[lane]);
        ExecOpenIndices(&leaf->info, load_->spec.skips_conflicts);
        if (load_->spec.skips_conflicts) {
            leaf->arbiters = arbiters_for(leaf, std::span(load_->spec.arbiters).first(load_->spec.arbiter_count));
        }
        set_indexes_apart(leaf, load_->leaves()[lane]);
        verify_wal_agreement(table, leaf->info.ri_IndexRelationDescs, leaf->info.ri_NumIndices);
        return leaf;
    });
}

void OpenLeaves::prepare_toast(OpenLeaf* leaf) {
    if (std::exchange(leaf->toast_is_ready, true) || !OidIsValid(leaf->table()->rd_rel->reltoastrelid)) {
        return;
    }
    locks_->await(leaf->lane, LeafLocks::kToast);
    pg::in_context(leaf->memory, [&] { leaf->toast.open(leaf->table()->rd_rel->reltoastrelid, RowExclusiveLock); });
    verify_wal_agreement(leaf->toast.table, leaf->toast.indexes, leaf->toast.index_count);
}

// This gives up only the lock counts taken in open(). The leader's lock from LeafLocks stays.
void OpenLeaves::close(OpenLeaf* leaf) {
    SharedLeaf& shared = load_->leaves()[leaf->lane];
    if (leaf->toast.table != nullptr) {
        hand_statistics_to_leader(leaf->toast.table, &shared.toast_inserts);
        leaf->toast.close(RowExclusiveLock);
    }
    hand_statistics_to_leader(leaf->table(), &shared.heap_inserts);
    ExecDropSingleTupleTableSlot(leaf->slot);
    ExecCloseIndices(&leaf->info);
    table_close(leaf->table(), RowExclusiveLock);
    by_lane_[leaf->lane] = nullptr;
    MemoryContextDelete(leaf->memory);
}

void OpenLeaves::close_all() {
    for (OpenLeaf* leaf : all()) {
        close(leaf);
    }
}

}  // namespace braid::write
