#include "braid/write/statement/planned_write.hpp"

#include "braid/pg/nodes.hpp"

namespace braid::write {
namespace {

enum Field {
    kSource,
    kKnownLarge,
    kCallerAllowsWorkers,
    kSourceCode,
    kPolicyCode,
    kAfterRowCode,
    kChangeCode,
    kInitParams,
    kParallelStatement,
    kQuery,
    kNumberedColumn
};

}  // namespace

List* PlannedWrite::to_private() const {
    List* parameters = NIL;
    for (int id = -1; (id = bms_next_member(init_params, id)) >= 0;) {
        parameters = lappend_int(parameters, id);
    }
    return pg::list_of({makeInteger(static_cast<int>(source)), makeBoolean(known_large),
                        makeBoolean(caller_allows_workers), code.source.to_list(), code.policies.to_list(),
                        code.after_row.to_list(), code.changes.to_list(), parameters, parallel_statement, query,
                        makeInteger(numbered_column)});
}

PlannedWrite PlannedWrite::from_private(const List* fields) {
    const auto list = [&](Field field) { return static_cast<List*>(list_nth(fields, field)); };
    PlannedWrite plan;
    plan.source = static_cast<SourceKind>(intVal(list_nth(fields, kSource)));
    plan.known_large = boolVal(list_nth(fields, kKnownLarge));
    plan.caller_allows_workers = boolVal(list_nth(fields, kCallerAllowsWorkers));
    plan.code = {CodeUses::from_list(list(kSourceCode)), CodeUses::from_list(list(kPolicyCode)),
                 CodeUses::from_list(list(kAfterRowCode)), CodeUses::from_list(list(kChangeCode))};
    for (const int id : pg::each<int>(list(kInitParams))) {
        plan.init_params = bms_add_member(plan.init_params, id);
    }
    plan.parallel_statement = static_cast<PlannedStmt*>(list_nth(fields, kParallelStatement));
    plan.query = static_cast<Query*>(list_nth(fields, kQuery));
    plan.numbered_column = static_cast<AttrNumber>(intVal(list_nth(fields, kNumberedColumn)));
    return plan;
}

}  // namespace braid::write
