#include "braid/write/pipeline/leaf_locks.hpp"

#include "braid/pg/memory.hpp"
#include "braid/pg/nodes.hpp"
#include "braid/pg/open_toast.hpp"
#include "braid/write/plan/foreign_key.hpp"
#include "braid/write/plan/target_survey.hpp"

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

// As the server's check of a key does, until the transaction ends.
void lock_referenced_tables(Relation leaf) {
    for (int i = 0; leaf->trigdesc != nullptr && i < leaf->trigdesc->numtriggers; ++i) {
        if (checks_new_keys(leaf->trigdesc->triggers[i])) {
            LockRelationOid(leaf->trigdesc->triggers[i].tgconstrrelid, RowShareLock);
        }
    }
}

}  // namespace

LeafLocks::LeafLocks(LeafLockRequests* board, const WritePlan& plan, Oid target, std::span<const LeafFacts> leaves,
                     std::span<LeafStatistics> statistics, CodeGraph* code)
    : board_(board), plan_(plan), target_(target), leaves_(leaves), statistics_(statistics), code_(code) {
    Assert(is_leader_ == (code != nullptr));
}

void LeafLocks::request(LaneId lane, Lock lock) {
    pg_atomic_uint32* wanted = &board_->entry(lane).wanted;
    if ((pg_atomic_read_u32(wanted) & lock) == 0 && (pg_atomic_fetch_or_u32(wanted, lock) & lock) == 0) {
        board_->add_request(lane);
        serve();
    }
}

bool LeafLocks::await(LaneId lane, Lock lock) {
    request(lane, lock);
    if (is_leader_) {
        grant(lane);  // a worker may have set the bit and not yet listed its request
    }
    return (board_->wait_for(lane, lock) & LeafLockRequests::kUnfit) == 0;
}

void LeafLocks::serve_requests() {
    while (served_ != board_->request_count()) {
        grant(board_->request(served_++));
    }
}

void LeafLocks::grant(LaneId lane) {
    Assert(is_leader_);
    const uint32 held = pg_atomic_read_u32(&board_->entry(lane).held);
    const uint32 missing = pg_atomic_read_u32(&board_->entry(lane).wanted) & ~held;
    if (missing == 0) {
        return;
    }
    const LeafFacts& facts = leaves_[lane];
    uint32 granted = missing | LeafLockRequests::kHeap;
    MemoryContext scratch = AllocSetContextCreate(CurrentMemoryContext, "braid leaf lock", ALLOCSET_DEFAULT_SIZES);
    pg::in_context(scratch, [&] {
        if (facts.has_parent_below_target) {
            lock_parents(facts.oid, target_);
        }
        Relation table = table_open(facts.oid, RowExclusiveLock);
        if ((held & LeafLockRequests::kHeap) == 0 && !prepare_for_writers(table, lane)) {
            granted |= LeafLockRequests::kUnfit;
        }
        if ((missing & LeafLockRequests::kToast) != 0 && OidIsValid(table->rd_rel->reltoastrelid)) {
            pg::OpenToast toast;
            toast.open(table->rd_rel->reltoastrelid, RowExclusiveLock);
            statistics_[lane].toast.prepare(toast.table);
            toast.close(NoLock);
        }
        table_close(table, NoLock);
    });
    MemoryContextDelete(scratch);
    board_->announce(lane, granted);
}

// The indexes stay locked until the write ends, as on stock. That also keeps GIN's fastupdate option as it is.
bool LeafLocks::prepare_for_writers(Relation table, LaneId lane) {
    for (const Oid index : pg::each<Oid>(RelationGetIndexList(table))) {
        LockRelationOid(index, RowExclusiveLock);
        locked_indexes_ = pg::in_context(memory_, [&] { return lappend_oid(locked_indexes_, index); });
    }
    if (plan_.writers_check_keys) {
        lock_referenced_tables(table);
    }
    statistics_[lane].heap.prepare(table);
    LeafFacts facts = leaves_[lane];
    facts.access = plan_.access_to(facts);
    const std::optional<List*> leaders_indexes = TargetSurvey::confirm(facts, plan_, facts.oid == target_, code_);
    const std::optional<IndexUpkeep> upkeep =
        leaders_indexes ? IndexUpkeep::choose(table, facts, *leaders_indexes, plan_) : std::nullopt;
    board_->entry(lane).upkeep = upkeep.value_or(IndexUpkeep{});
    return upkeep.has_value();
}

void LeafLocks::release_indexes() {
    Assert(is_leader_ && !IsInParallelMode());
    for (const Oid index : pg::each<Oid>(std::exchange(locked_indexes_, NIL))) {
        UnlockRelationOid(index, RowExclusiveLock);
    }
}

}  // namespace braid::write
