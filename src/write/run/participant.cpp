#include "braid/write/run/participant.hpp"

#include "braid/pg/memory.hpp"
#include "braid/pg/unsafe/executor_state.hpp"
#include "braid/write/apply/page_applier.hpp"
#include "braid/write/apply/skip_conflicts_applier.hpp"

namespace braid::write {
namespace {

// A participant has an executor state of its own, since it resets per-tuple memory while the source's row is in use.
EState* make_own_estate(EState* statement, const WriteTarget& target) {
    if (statement->es_partition_directory == nullptr) {
        statement->es_partition_directory =
            CreatePartitionDirectory(statement->es_query_cxt, !IsolationUsesXactSnapshot());
    }
    EState* estate = pg::make_bare_estate(statement);
    estate->es_partition_directory = statement->es_partition_directory;
    estate->es_output_cid = target.command;
    MakePerTupleExprContext(estate);
    return estate;
}

ResultRelInfo open_root(const WriteTarget& target) {
    ResultRelInfo root;
    InitResultRelInfo(&root, table_open(target.table, RowExclusiveLock), target.range_table_index, nullptr, 0);
    return root;
}

RowApplier* make_applier(const SharedParts& shared, WriterId id, LeafLocks* locks, ResultRelInfo* root,
                         EState* estate) {
    switch (shared.header->plan.applier) {
        case ApplierKind::Append:
            return pg::make<AppendApplier>(shared, id, locks, root, estate);
        case ApplierKind::Pages:
            return pg::make<PageApplier>(shared, id, locks, root, estate);
        case ApplierKind::SkipConflicts:
            return pg::make<SkipConflictsApplier>(shared, id, locks, root, estate);
    }
    pg_unreachable();
}

}  // namespace

Participant::Participant(const SharedParts& shared, WriterId id, EState* statement, RowSource* source, CodeGraph* code)
    : estate_(make_own_estate(statement, shared.header->target)),
      root_(open_root(shared.header->target)),
      locks_(shared.lock_requests, shared.header->plan, shared.header->target.table, shared.leaves, shared.statistics,
             code),
      changed_leaf_rows_(shared.changed_leaf_rows, id, RelationGetDescr(root_.ri_RelationDesc)),
      applier_(make_applier(shared, id, &locks_, &root_, estate_)),
      writer_(id, shared.header->plan, shared.queues, &locks_, applier_, &changed_leaf_rows_,
              shared.header->progress_slot) {
    if (source != nullptr) {
        producer_ = pg::make<Producer>(source, Router(shared.leaves, &locks_, &root_, estate_), &writer_,
                                       shared.header->plan.memory);
    }
}

void Participant::close() {
    if (producer_ != nullptr) {
        producer_->close();
    }
    changed_leaf_rows_.end_adding();
    applier_->close();
    table_close(root_.ri_RelationDesc, NoLock);
    estate_->es_partition_directory = nullptr;  // it is the statement's
    FreeExecutorState(estate_);
}

}  // namespace braid::write
