#include "braid/pg/nodes.hpp"

namespace braid::pg {
namespace {

List* member_plans(Plan* plan) {
    switch (nodeTag(plan)) {
        case T_Append:
            return castNode(Append, plan)->appendplans;
        case T_MergeAppend:
            return castNode(MergeAppend, plan)->mergeplans;
        case T_BitmapAnd:
            return castNode(BitmapAnd, plan)->bitmapplans;
        case T_BitmapOr:
            return castNode(BitmapOr, plan)->bitmapplans;
        case T_CustomScan:
            return castNode(CustomScan, plan)->custom_plans;
        default:
            return NIL;
    }
}

// Positional, so that equal expressions keep their own values. Constants stay: ModifyTable insists on a NULL
// constant for each dropped or generated column.
List* pass_through_list(const List* source_list) {
    List* list = NIL;
    for (TargetEntry* source : pg::each<TargetEntry*>(source_list)) {
        TargetEntry* entry = flatCopyTargetEntry(source);
        if (!IsA(source->expr, Const)) {
            entry->expr = &makeVarFromTargetEntry(OUTER_VAR, source)->xpr;
        }
        list = lappend(list, entry);
    }
    return list;
}

}  // namespace

void stand_above(Plan* node, Plan* child) {
    outerPlan(node) = child;
    node->targetlist = pass_through_list(child->targetlist);
    node->startup_cost = child->startup_cost;
    node->total_cost = child->total_cost;
    node->plan_rows = child->plan_rows;
    node->plan_width = child->plan_width;
}

List* child_places(Plan* plan) {
    List* places = NIL;
    for (Plan** place : {&plan->lefttree, &plan->righttree}) {
        if (*place != nullptr) {
            places = lappend(places, place);
        }
    }
    if (IsA(plan, SubqueryScan)) {
        places = lappend(places, &castNode(SubqueryScan, plan)->subplan);
    }
    List* members = member_plans(plan);
    for (int i = 0; i < list_length(members); ++i) {
        places = lappend(places, &list_nth_cell(members, i)->ptr_value);
    }
    return places;
}

}  // namespace braid::pg
