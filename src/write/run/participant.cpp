#include "braid/write/run/participant.hpp"

#include "braid/pg/memory.hpp"
#include "braid/pg/unsafe/deadlock_watch.hpp"
#include "braid/pg/unsafe/executor_state.hpp"
#include "braid/write/apply/conflict_applier.hpp"
#include "braid/write/apply/modify_applier.hpp"
#include "braid/write/apply/page_applier.hpp"

namespace braid::write {
namespace {

// A participant has an executor state of its own, since it resets per-tuple memory while the source's row is in use.
EState* make_own_estate(EState* statement, const SharedParts::Header& header) {
    EState* estate = pg::make_bare_estate(statement);
    // A directory keeps tables open, so an attempt's must end with its subtransaction.
    EState* owner = header.plan.is_attempt() ? estate : statement;
    if (owner->es_partition_directory == nullptr) {
        owner->es_partition_directory = CreatePartitionDirectory(owner->es_query_cxt, !IsolationUsesXactSnapshot());
    }
    estate->es_partition_directory = owner->es_partition_directory;
    estate->es_output_cid = header.target.command;
    MakePerTupleExprContext(estate);
    return estate;
}

ResultRelInfo open_root(const WriteTarget& target) {
    ResultRelInfo root;
    InitResultRelInfo(&root, table_open(target.table, RowExclusiveLock), target.range_table_index, nullptr, 0);
    return root;
}

TupleDesc columns_of_source(const SharedParts& shared, const ResultRelInfo& root) {
    return shared.header->plan.applier == ApplierKind::Modify
               ? ExecTypeFromTL(ChangeRecipe::from_text(shared.change).source_columns)
               : RelationGetDescr(root.ri_RelationDesc);
}

AppendApplier* make_applier(const SharedParts& shared, WriterId id, LeafLocks* locks, ResultRelInfo* root,
                            EState* estate, ChangedLeafRows* for_stock) {
    switch (shared.header->plan.applier) {
        case ApplierKind::Append:
            return pg::make<AppendApplier>(shared, id, locks, root, estate);
        case ApplierKind::Pages:
            return pg::make<PageApplier>(shared, id, locks, root, estate);
        case ApplierKind::Conflicts:
            return pg::make<ConflictApplier>(shared, id, locks, root, estate);
        case ApplierKind::Modify:
            return pg::make<ModifyApplier>(shared, id, locks, root, estate, for_stock);
    }
    pg_unreachable();
}

}  // namespace

Participant::Participant(const SharedParts& shared, WriterId id, EState* statement, RowSource* source, CodeGraph* code)
    : estate_(make_own_estate(statement, *shared.header)),
      root_(open_root(shared.header->target)),
      locks_(shared.lock_requests, shared.header->plan, shared.header->target.table, shared.leaves, shared.statistics,
             code),
      changed_leaf_rows_(shared.changed_leaf_rows, id, columns_of_source(shared, root_)),
      key_doubts_(shared.key_doubts),
      applier_(make_applier(shared, id, &locks_, &root_, estate_, &changed_leaf_rows_)),
      writer_(id, shared.header->plan, shared.queues, &locks_, applier_, &changed_leaf_rows_, &key_doubts_,
              shared.header->progress_slot),
      is_attempt_(shared.header->plan.is_attempt()) {
    if (is_attempt_) {
        pg::deadlock_watch::start();
    }
    if (shared.header->plan.writers_check_keys) {
        applier_->check_keys_with(pg::make<KeyChecks>(shared, &key_doubts_, estate_));
    }
    if (source != nullptr) {
        producer_ =
            pg::make<Producer>(source, Router(shared.leaves, &locks_, &root_, estate_), &writer_, shared.header->plan);
    }
}

void Participant::close() {
    if (producer_ != nullptr) {
        producer_->close();
    }
    changed_leaf_rows_.end_adding();
    applier_->close();
    table_close(root_.ri_RelationDesc, NoLock);
    if (is_attempt_) {
        pg::deadlock_watch::stop();
    } else {
        estate_->es_partition_directory = nullptr;  // it is the statement's
    }
    FreeExecutorState(estate_);
}

}  // namespace braid::write
