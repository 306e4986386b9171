#include "braid/write/run/partial_change.hpp"

#include "braid/pg/memory.hpp"
#include "braid/pg/nodes.hpp"
#include "braid/pg/unsafe/executor_state.hpp"
#include "braid/write/pipeline/change_source.hpp"

namespace braid::write {

PartialChange::PartialChange(const PlannedStmt* planned, ModifyTableState* statement)
    : source_plan_(pg::make<PlannedStmt>(*planned)),
      init_params_(castNode(Gather, outerPlan(planned->planTree))->initParam),
      statement_(statement),
      memory_(AllocSetContextCreate(CurrentMemoryContext, "braid partial change", ALLOCSET_SMALL_SIZES)) {
    // Initplans are the leader's, so they hang on a node above the part that workers are sent.
    Plan* source = outerPlan(outerPlan(planned->planTree));
    source_plan_->planTree = source;
    if (planned->planTree->initPlan != NIL) {
        source_plan_->planTree = &makeNode(Result)->plan;
        pg::stand_above(source_plan_->planTree, source);
        source_plan_->planTree->initPlan = planned->planTree->initPlan;
    }
    source_plan_->commandType = CMD_SELECT;
    source_plan_->rowMarks = NIL;
    source_plan_->parallelModeNeeded = false;
}

void PartialChange::start(int flags) {
    const EState* outer = statement_->ps.state;
    ResourceOwner caller = CurrentResourceOwner;
    CurrentResourceOwner = owner_ = ResourceOwnerCreate(caller, "braid partial change");
    MemoryContextReset(memory_);
    pg::in_context(memory_, [&] {
        query_ = CreateQueryDesc(source_plan_, outer->es_sourceText, outer->es_snapshot, InvalidSnapshot, None_Receiver,
                                 outer->es_param_list_info, outer->es_queryEnv, outer->es_instrument);
        pg::start_executor_unaudited(query_, flags);
    });
    query_->estate->es_output_cid = outer->es_output_cid;
    CurrentResourceOwner = caller;
}

bool PartialChange::run(Admission* admission, WriteReport* report) {
    for_stock_ = tuplestore_begin_heap(false, false, work_mem);
    row_for_stock_ = ExecInitExtraTupleSlot(statement_->ps.state, ExecGetResultType(outerPlanState(statement_)),
                                            &TTSOpsMinimalTuple);
    ResourceOwner statements_owner = CurrentResourceOwner;
    const bool is_done = Attempts(admission, statement_, report).run([&](Leader* leader, WriteReport* own_report) {
        const uint64 rows = write(leader, own_report);
        ResourceOwnerNewParent(owner_, statements_owner);
        return rows;
    });
    if (!is_done) {
        query_ = nullptr;  // the rollback has released all that it held
        MemoryContextReset(memory_);
    }
    return is_done;
}

uint64 PartialChange::write(Leader* leader, WriteReport* report) {
    start(0);
    ResourceOwner caller = std::exchange(CurrentResourceOwner, owner_);
    // The plan's nodes keep what they allocate while they run.
    pg::in_context(query_->estate->es_query_cxt, [&] {
        PlanState* top = query_->planstate;
        const bool has_initplans = top->plan->initPlan != NIL && IsA(top, ResultState) && !top->plan->parallel_safe;
        leader->begin(query_->estate,
                      pg::make<ChangeSource>(has_initplans ? outerPlanState(top) : top, init_params_, leader->shared()),
                      report);
        leader->write_whole_source(nullptr);
        leader->finish();
    });
    CurrentResourceOwner = caller;

    uint64 rows = total_counts(*leader).source_rows;
    for (MinimalTuple row = nullptr; (row = leader->next_changed_leaf_row()) != nullptr; --rows) {
        tuplestore_puttupleslot(for_stock_, ExecStoreMinimalTuple(row, row_for_stock_, false));
    }
    ExecClearTuple(row_for_stock_);
    return rows;
}

TupleTableSlot* PartialChange::next_for_stock() {
    return tuplestore_gettupleslot(for_stock_, true, false, row_for_stock_) ? row_for_stock_ : nullptr;
}

QueryDesc* PartialChange::query() {
    if (for_stock_ == nullptr && query_ == nullptr) {
        start(EXEC_FLAG_EXPLAIN_ONLY);
    }
    return query_;
}

void PartialChange::end() {
    if (for_stock_ != nullptr) {
        tuplestore_end(for_stock_);
    }
    if (query_ == nullptr) {
        return;
    }
    ResourceOwner caller = std::exchange(CurrentResourceOwner, owner_);
    query_->estate->es_finished = true;  // it has no triggers or writes of its own
    standard_ExecutorEnd(query_);
    FreeQueryDesc(query_);
    CurrentResourceOwner = caller;
    // The locks on the leaves pass to the owner above.
    for (const ResourceReleasePhase phase :
         {RESOURCE_RELEASE_BEFORE_LOCKS, RESOURCE_RELEASE_LOCKS, RESOURCE_RELEASE_AFTER_LOCKS}) {
        ResourceOwnerRelease(owner_, phase, true, false);
    }
    ResourceOwnerDelete(owner_);
}

}  // namespace braid::write
