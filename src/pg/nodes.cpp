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

}  // namespace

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
