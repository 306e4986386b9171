#include "braid/write/plan/domain_checks.hpp"

#include "braid/pg/memory.hpp"
#include "braid/pg/nodes.hpp"

namespace braid::write {
namespace {

Expr* converted(const CoerceToDomain* check, Expr* value) {
    auto* copy = pg::make<CoerceToDomain>(*check);
    copy->arg = value;
    return &copy->xpr;
}

}  // namespace

List* take_domain_checks(Query* query) {
    List* checks = NIL;
    for (TargetEntry* entry : pg::each<TargetEntry*>(query->targetList)) {
        CoerceToDomain* check = IsA(entry->expr, CoerceToDomain) ? castNode(CoerceToDomain, entry->expr) : nullptr;
        if (check != nullptr) {
            entry->expr = std::exchange(check->arg, nullptr);
        }
        checks = lappend(checks, check);
    }
    return checks;
}

void put_back_domain_checks(PlannedStmt* statement, const List* checks, bool is_partial) {
    bool has_any = false;
    for (const CoerceToDomain* check : pg::each<const CoerceToDomain*>(checks)) {
        has_any = has_any || check != nullptr;
    }
    if (!has_any) {
        return;
    }
    int last_id = 0;
    pg::visit_plans(statement, [&](Plan** place) { last_id = std::max(last_id, (*place)->plan_node_id); });

    Plan* parent = is_partial ? outerPlan(statement->planTree) : statement->planTree;
    Plan* result = &makeNode(Result)->plan;
    pg::stand_above(result, outerPlan(parent));
    result->plan_node_id = last_id + 1;
    result->parallel_safe = outerPlan(parent)->parallel_safe;
    Assert(list_length(result->targetlist) == list_length(checks));
    for (TargetEntry* entry : pg::each<TargetEntry*>(result->targetlist)) {
        if (const auto* check = static_cast<const CoerceToDomain*>(list_nth(checks, entry->resno - 1))) {
            entry->expr = converted(check, entry->expr);
        }
    }
    outerPlan(parent) = result;
}

}  // namespace braid::write
