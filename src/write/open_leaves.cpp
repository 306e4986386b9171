#include "braid/write/open_leaves.hpp"

#include "braid/pg/compat.hpp"
#include "braid/pg/memory.hpp"
#include "braid/write/conflicts.hpp"

namespace braid::write {
namespace {

// Over all writers.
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

OpenLeaves::OpenLeaves(SharedLoad* load, WriterId writer, LeafLocks* locks, ResultRelInfo* target, EState* estate)
    : load_(load),
      buffer_ring_(load->buffer_ring(writer)),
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
        leaf->growth = LeafGrowth(table, &load_->leaves()[lane], buffer_ring_);
        ExecOpenIndices(&leaf->info, load_->spec.skips_conflicts);
        if (load_->spec.skips_conflicts) {
            leaf->arbiters = arbiters_for(leaf, std::span(load_->spec.arbiters).first(load_->spec.arbiter_count));
        }
        set_indexes_apart(leaf, load_->leaves()[lane]);
        verify_wal_agreement(table, leaf->info.ri_IndexRelationDescs, leaf->info.ri_NumIndices);
        // A worker's router and parser go on using a leaf that is the target itself.
        if (routed) {
            leave_locking_to_leader(table, leaf->info.ri_IndexRelationDescs, leaf->info.ri_NumIndices);
        }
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

void OpenLeaves::drop_toast_locks(const OpenLeaf* leaf) {
    if (leaf->toast.table != nullptr) {
        leave_locking_to_leader(leaf->toast.table, leaf->toast.indexes, leaf->toast.index_count);
    }
}

// In the leader this gives up only the lock counts taken in open(). Those from LeafLocks stay.
void OpenLeaves::close(OpenLeaf* leaf) {
    SharedLeaf& shared = load_->leaves()[leaf->lane];
    if (leaf->toast.table != nullptr) {
        shared.toast_inserts.hand_over(leaf->toast.table);
        leaf->toast.close(own_lock());
    }
    shared.heap_inserts.hand_over(leaf->table());
    ExecDropSingleTupleTableSlot(leaf->slot);
    for (int i = 0; i < leaf->info.ri_NumIndices; ++i) {  // as ExecCloseIndices() does
        pg::finish_index_inserts(leaf->info.ri_IndexRelationDescs[i], leaf->info.ri_IndexRelationInfo[i]);
        index_close(leaf->info.ri_IndexRelationDescs[i], own_lock());
    }
    table_close(leaf->table(), own_lock());
    by_lane_[leaf->lane] = nullptr;
    MemoryContextDelete(leaf->memory);
}

void OpenLeaves::close_all() {
    for (OpenLeaf* leaf : all()) {
        close(leaf);
    }
}

}  // namespace braid::write
