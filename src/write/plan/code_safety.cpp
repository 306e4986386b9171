#include "braid/write/plan/code_safety.hpp"

#include "braid/pg/catalog.hpp"
#include "braid/pg/memory.hpp"
#include "braid/pg/nodes.hpp"

namespace braid::write {
namespace {

using Kind = Finding::Kind;

struct Visit {
    const Routine* routine;
    bool takes_snapshots;

    bool operator==(const Visit&) const = default;
};

bool is_first_visit(List** visited, const Visit& visit) {
    for (const Visit* earlier : pg::each<const Visit*>(*visited)) {
        if (*earlier == visit) {
            return false;
        }
    }
    *visited = lappend(*visited, pg::make<Visit>(visit));
    return true;
}

}  // namespace

CodeNeeds CodeJudge::check(const CodeUses& uses, CodePlace place, User user) {
    CodeNeeds needs;
    for (const Routine::Call* call : pg::each<const Routine::Call*>(graph_->calls_of(uses))) {
        // Stock never shows a trigger or the like the statement's rows if it is not VOLATILE, so the leader can run it
        // at any time. That ends at the first VOLATILE function that it calls.
        const bool is_vouched_for =
            (place == CodePlace::BeforeRow || place == CodePlace::AfterRow) && !call->callee->is_volatile;
        List* visited = NIL;
        follow(call->callee, {place, user, 0, true, false, is_vouched_for}, &visited, &needs);
    }
    reads_target_ = reads_target_ || needs.reads_target;
    return needs;
}

CodeNeeds CodeJudge::check_expression(Node* expression, CodePlace place, User user) {
    CodeUses uses;
    uses.collect(expression);
    return check(uses, place, user);
}

void CodeJudge::follow(const Routine* routine, Path path, List** visited, CodeNeeds* needs) {
    check_stack_depth();
    if (routine->is_interpreted || (routine->catalog == ProcedureRelationId && !is_built_in(routine->object))) {
        needs->only_for_sequences = false;
    }
    path.takes_snapshots = path.takes_snapshots || (routine->is_interpreted && routine->is_volatile);
    if ((routine->findings == NIL && routine->calls == NIL) ||
        !is_first_visit(visited, {routine, path.takes_snapshots})) {
        return;
    }
    for (const Finding* finding : pg::each<const Finding*>(routine->findings)) {
        weigh(routine, *finding, path, needs);
    }
    for (const Routine::Call* call : pg::each<const Routine::Call*>(routine->calls)) {
        follow(call->callee,
               {path.place,
                {routine->catalog, routine->object},
                call->line,
                false,
                path.takes_snapshots,
                path.is_vouched_for},
               visited, needs);
    }
}

void CodeJudge::weigh(const Routine* routine, const Finding& finding, const Path& path, CodeNeeds* needs) {
    const bool is_out_of_order = path.place == CodePlace::Index || path.place == CodePlace::AfterRow;
    const auto block = [&](const char* reason, const char* hint) {
        if (!list_member_ptr(reported_, &finding)) {
            reported_ = lappend(reported_, const_cast<Finding*>(&finding));
            report(routine, path, reason, hint, false);
        }
    };
    if (finding.kind == Kind::ReadsTarget) {
        needs->reads_target = true;
        if (path.takes_snapshots) {
            block(psprintf("%s, where VOLATILE code would see the statement's earlier rows", finding.what),
                  finding.hint);
        }
    } else if (finding.kind == Kind::Unproved && (!path.is_vouched_for || path.takes_snapshots)) {
        block(finding.what, finding.hint);
    } else if (finding.kind == Kind::UsesSequence && is_out_of_order) {
        block(psprintf("%s, which would not happen in the order of the rows", finding.what),
              "Use the sequence in a default, a BEFORE trigger or the query.");
    } else {
        needs->leader = true;
        needs->only_for_sequences = needs->only_for_sequences && finding.kind == Kind::UsesSequence;
        needs->leader_despite_labels = needs->leader_despite_labels || !path.is_first || routine->is_interpreted ||
                                       routine->label != PROPARALLEL_RESTRICTED;
        needs->leader_alone = needs->leader_alone || finding.kind != Kind::NeedsLeader;
        needs->reads_target = needs->reads_target || finding.kind == Kind::Unproved;
        // A serial column is too common to mention.
        if (path.place != CodePlace::AfterRow && !(finding.kind == Kind::UsesSequence && path.is_first) &&
            !list_member_ptr(narrowed_, &finding)) {
            narrowed_ = lappend(narrowed_, const_cast<Finding*>(&finding));
            report(routine, path, finding.what, "The leader alone runs it, and a load stays parallel.", true);
        }
    }
}

void CodeJudge::report(const Routine* routine, const Path& path, const char* reason, const char* hint,
                       bool only_narrows) {
    if (OidIsValid(path.caller.object)) {
        reason = psprintf("%s, and %s uses it", reason, pg::describe_object(path.caller.catalog, path.caller.object));
        reason = path.line > 0 ? psprintf("%s at line %d", reason, path.line) : reason;
    }
    blockers_->add({pg::describe_object(routine->catalog, routine->object), reason, hint, only_narrows});
}

}  // namespace braid::write
