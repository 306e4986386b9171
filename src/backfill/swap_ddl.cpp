#include "braid/backfill/swap_ddl.hpp"

#include "braid/backfill/source.hpp"
#include "braid/pg/nodes.hpp"

namespace braid::backfill {
namespace {

constexpr const char* kBoundName = "braid_swap_bound";

void run_as_usual(const char* statement) {
    SPI_connect();
    SPI_execute(statement, false, 0);
    SPI_finish();
}

// Valid and yet not checked, as CREATE TABLE marks the constraints of its empty table. SQL has no words for that.
void add_unchecked(const char* statement, RawStmt* parsed, Constraint* constraint) {
    constraint->skip_validation = true;
    PlannedStmt* plan = makeNode(PlannedStmt);
    plan->commandType = CMD_UTILITY;
    plan->utilityStmt = parsed->stmt;
    pg::with_latest_snapshot([&] {
        ProcessUtility(plan, statement, false, PROCESS_UTILITY_QUERY, nullptr, nullptr, None_Receiver, nullptr);
        return true;
    });
}

// ATTACH PARTITION scans the table and the parent's default partition, unless their constraints imply the new bounds.
// This follows ATExecAttachPartition() to give them just what it will try to prove.
void attach_unchecked(const char* statement, const RangeVar* parent_name, const PartitionCmd* attach) {
    Relation parent = table_openrv(parent_name, AccessExclusiveLock);
    const Oid partition = RangeVarGetRelid(attach->name, AccessExclusiveLock, false);
    const Oid fallback = get_default_partition_oid(RelationGetRelid(parent));
    List* bound = get_qual_from_partbound(
        parent, transformPartitionBound(make_parsestate(nullptr), parent, pg::copy_node(attach->bound)));
    List* names = deparse_context_for("parent", RelationGetRelid(parent));
    const std::array<std::pair<Oid, List*>, 2> conditions{
        {{partition, list_concat_copy(bound, RelationGetPartitionQual(parent))},
         {fallback, OidIsValid(fallback) ? get_proposed_default_constraint(bound) : NIL}}};
    table_close(parent, NoLock);

    for (const auto& [table, condition] : conditions) {
        if (condition != NIL) {
            run_without_scans(
                psprintf("ALTER TABLE %s ADD CONSTRAINT %s CHECK (%s)", qualified_name(table), kBoundName,
                         deparse_expression(pg::as_node(make_ands_explicit(condition)), names, false, false)));
        }
    }
    run_as_usual(statement);
    for (const auto& [table, condition] : conditions) {
        if (condition != NIL) {
            run_as_usual(psprintf("ALTER TABLE %s DROP CONSTRAINT %s", qualified_name(table), kBoundName));
        }
    }
}

}  // namespace

void run_without_scans(const char* statement) {
    auto* parsed = linitial_node(RawStmt, pg_parse_query(statement));
    const auto* alter = IsA(parsed->stmt, AlterTableStmt) ? castNode(AlterTableStmt, parsed->stmt) : nullptr;
    const auto* command = alter != nullptr ? linitial_node(AlterTableCmd, alter->cmds) : nullptr;
    if (command != nullptr && command->subtype == AT_AddConstraint) {
        add_unchecked(statement, parsed, castNode(Constraint, command->def));
    } else if (command != nullptr && command->subtype == AT_AttachPartition) {
        attach_unchecked(statement, alter->relation, castNode(PartitionCmd, command->def));
    } else {
        run_as_usual(statement);
    }
}

}  // namespace braid::backfill
