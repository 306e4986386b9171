#include "braid/write/leaf_locks.hpp"

#include "braid/pg/memory.hpp"
#include "braid/pg/nodes.hpp"
#include "braid/write/late_indexes.hpp"
#include "braid/write/sorted_indexes.hpp"

namespace braid::write {
namespace {

// From the top down, as routing a row would.
void lock_parents(Oid leaf, Oid target) {
    List* parents = NIL;
    for (const Oid ancestor : pg::each<Oid>(get_partition_ancestors(leaf))) {
        if (ancestor == target) {
            break;
        }
        parents = lcons_oid(ancestor, parents);
    }
    for (const Oid parent : pg::each<Oid>(parents)) {
        LockRelationOid(parent, RowExclusiveLock);
    }
}

}  // namespace

void LeafLocks::request(LaneId lane, Lock lock) {
    pg_atomic_uint32* wanted = &load_->leaves()[lane].locks_wanted;
    if ((pg_atomic_read_u32(wanted) & lock) != 0 || (pg_atomic_fetch_or_u32(wanted, lock) & lock) != 0) {
        return;
    }
    load_->dispatch([&](policy::Dispatcher& /*dispatcher*/) {
        const uint32 count = pg_atomic_read_u32(&load_->lock_request_count);
        load_->lock_requests()[count] = lane;
        pg_write_barrier();
        pg_atomic_write_u32(&load_->lock_request_count, count + 1);
    });
    if (is_leader_) {
        serve();
    } else {
        load_->wake(policy::kLeader);
    }
}

bool LeafLocks::await(LaneId lane, Lock lock) {
    request(lane, lock);
    SharedLeaf& leaf = load_->leaves()[lane];
    if (is_leader_) {
        grant(leaf);  // a worker may have made the request and not yet listed it
    }
    while ((pg_atomic_read_u32(&leaf.locks_held) & lock) == 0) {
        ConditionVariableSleep(&load_->locks_granted, PG_WAIT_EXTENSION);
    }
    ConditionVariableCancelSleep();
    pg_read_barrier();
    return (pg_atomic_read_u32(&leaf.locks_held) & kUnfit) == 0;
}

void LeafLocks::serve_requests() {
    while (served_ != pg_atomic_read_u32(&load_->lock_request_count)) {
        pg_read_barrier();
        grant(load_->leaves()[load_->lock_requests()[served_++]]);
    }
}

void LeafLocks::grant(SharedLeaf& leaf) {
    const uint32 missing = pg_atomic_read_u32(&leaf.locks_wanted) & ~pg_atomic_read_u32(&leaf.locks_held);
    if (missing == 0) {
        return;
    }
    uint32 granted = missing | kHeap;
    MemoryContext scratch = AllocSetContextCreate(CurrentMemoryContext, "braid leaf lock", ALLOCSET_DEFAULT_SIZES);
    pg::in_context(scratch, [&] {
        if (leaf.facts.has_parent_below_target) {
            lock_parents(leaf.facts.oid, load_->spec.target);
        }
        Relation table = table_open(leaf.facts.oid, RowExclusiveLock);
        if ((pg_atomic_read_u32(&leaf.locks_held) & kHeap) == 0 && !admit(table, leaf)) {
            granted |= kUnfit;
        }
        if ((missing & kToast) != 0 && OidIsValid(table->rd_rel->reltoastrelid)) {
            OpenToast toast;
            toast.open(table->rd_rel->reltoastrelid, RowExclusiveLock);
            leaf.toast_inserts.prepare(toast.table);
            toast.close(NoLock);
            // Values are toasted under the current command id. If only workers used it, the next statement would too.
            GetCurrentCommandId(true);
        }
        table_close(table, NoLock);
    });
    MemoryContextDelete(scratch);
    pg_atomic_fetch_or_u32(&leaf.locks_held, granted);
    ConditionVariableBroadcast(&load_->locks_granted);
}

// The indexes stay locked until the load ends, as on stock. That also keeps GIN's fastupdate option as it is.
bool LeafLocks::admit(Relation table, SharedLeaf& leaf) {
    for (const Oid index : pg::each<Oid>(RelationGetIndexList(table))) {
        LockRelationOid(index, RowExclusiveLock);
        locked_indexes_ = pg::in_context(memory_, [&] { return lappend_oid(locked_indexes_, index); });
    }
    leaf.heap_inserts.prepare(table);
    if (!TargetSurvey::confirm(leaf.facts, load_->spec.work, leaf.facts.oid == load_->spec.target)) {
        return false;
    }
    if (!load_->spec.skips_conflicts && !leaf.facts.is_foreign) {
        late_indexes::choose(table, &leaf);
    }
    if (leaf.facts.may_index_late) {
        SortedIndexes::choose(table, &leaf);
    }
    return true;
}

void LeafLocks::release_indexes() {
    for (const Oid index : pg::each<Oid>(std::exchange(locked_indexes_, NIL))) {
        UnlockRelationOid(index, RowExclusiveLock);
    }
}

}  // namespace braid::write
