#include "braid/write/copy/constraint_probe.hpp"

#include "braid/pg/copy_compat.hpp"
#include "braid/pg/memory.hpp"
#include "braid/pg/nodes.hpp"
#include "braid/pg/routing.hpp"

namespace braid::write {

ConstraintProbe::ConstraintProbe(Relation target, EState* estate) : target_(target), estate_(estate) {
    TupleDesc descriptor = RelationGetDescr(target);
    Bitmapset* generated = nullptr;
    for (int column = 0; column < descriptor->natts; ++column) {
        if (TupleDescAttr(descriptor, column)->attgenerated != '\0') {
            generated = bms_add_member(generated, column + 1 - FirstLowInvalidHeapAttributeNumber);
        } else if (TupleDescAttr(descriptor, column)->attnotnull) {
            not_null_columns_ = lappend_int(not_null_columns_, column);
        }
    }
    List* checks = NIL;
    for (int i = 0; descriptor->constr != nullptr && i < descriptor->constr->num_check; ++i) {
        auto* check = static_cast<Node*>(stringToNode(descriptor->constr->check[i].ccbin));
        Bitmapset* used = nullptr;
        pull_varattnos(check, 1, &used);
        const bool uses_only_parsed_columns =
            !bms_overlap(used, generated) && bms_next_member(used, -1) > -FirstLowInvalidHeapAttributeNumber;
        // The writer checks again, which a volatile function would show.
        if (pg::is_enforced(descriptor->constr->check[i]) && uses_only_parsed_columns &&
            !contain_volatile_functions(check)) {
            checks = lappend(checks, check);
        }
    }
    // Routing checks the bounds of a partitioned target.
    if (target->rd_rel->relkind == RELKIND_RELATION) {
        checks = list_concat(checks, RelationGetPartitionQual(target));
    }
    checks_ = ExecPrepareCheck(checks, estate);
}

void ConstraintProbe::check(TupleTableSlot* row, ExprContext* context) {
    bool passes = true;
    for (const int column : pg::each<int>(not_null_columns_)) {
        passes = passes && !row->tts_isnull[column];
    }
    context->ecxt_scantuple = row;
    if (passes && (checks_ == nullptr || ExecCheck(checks_, context))) {
        return;
    }
    pg::in_context(estate_->es_query_cxt, [&] {
        ResultRelInfo* target = makeNode(ResultRelInfo);
        InitResultRelInfo(target, target_, 1, nullptr, 0);
        if (target_->rd_rel->relkind == RELKIND_PARTITIONED_TABLE) {
            pg::route_as_the_server_does(target, row, estate_, [&](ResultRelInfo* leaf) { ask_leaf(leaf, row); });
        } else {
            ask_leaf(target, row);
        }
    });
    // The leaf takes the row. On 15, for one, it may generate a column that the target does not. So the target's
    // constraints say too little about this load's rows, which are left to the writers from here on.
    not_null_columns_ = NIL;
    checks_ = nullptr;
}

// Raises the error that the leaf has for the row, if any.
void ConstraintProbe::ask_leaf(ResultRelInfo* leaf, TupleTableSlot* row) {
    if (leaf->ri_FdwRoutine != nullptr || (leaf->ri_TrigDesc != nullptr && leaf->ri_TrigDesc->trig_insert_before_row)) {
        return;  // it has changed since the survey
    }
    TupleTableSlot* converted = table_slot_create(leaf->ri_RelationDesc, nullptr);
    const TupleConversionMap* map = pg::root_to_leaf_map(leaf, estate_);
    row = map != nullptr ? execute_attr_map_slot(map->attrMap, row, converted) : ExecCopySlot(converted, row);
    row->tts_tableOid = RelationGetRelid(leaf->ri_RelationDesc);
    const TupleConstr* constraints = RelationGetDescr(leaf->ri_RelationDesc)->constr;
    if (constraints != nullptr && constraints->has_generated_stored) {
        ExecComputeStoredGenerated(leaf, estate_, row, CMD_INSERT);
    }
    if (constraints != nullptr) {
        ExecConstraints(leaf, row, estate_);
    }
    ExecPartitionCheck(leaf, row, estate_, true);
    ExecDropSingleTupleTableSlot(converted);
}

}  // namespace braid::write
