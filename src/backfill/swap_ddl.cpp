#include "braid/backfill/swap_ddl.hpp"

#include "braid/backfill/source.hpp"
#include "braid/pg/catalog.hpp"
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
            run_swap_statement(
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

// A limit that was the narrower type's own goes with it.
void widen_sequence(Oid sequence, Oid type) {
    const auto largest = [](Oid of) { return INT64_MAX >> (CHAR_BIT * (sizeof(int64) - get_typlen(of))); };
    Relation catalog = table_open(SequenceRelationId, RowExclusiveLock);
    HeapTuple row = SearchSysCacheCopy1(SEQRELID, ObjectIdGetDatum(sequence));
    auto* form = reinterpret_cast<Form_pg_sequence>(GETSTRUCT(row));
    if ((type == INT4OID || type == INT8OID) && largest(type) > largest(form->seqtypid)) {
        form->seqmax = form->seqmax == largest(form->seqtypid) ? largest(type) : form->seqmax;
        form->seqmin = form->seqmin == -largest(form->seqtypid) - 1 ? -largest(type) - 1 : form->seqmin;
        form->seqtypid = type;
        CatalogTupleUpdate(catalog, &row->t_self, row);
    }
    table_close(catalog, NoLock);
}

void disown(Oid sequence) {
    for (const char kind : {DEPENDENCY_AUTO, DEPENDENCY_INTERNAL}) {
        deleteDependencyRecordsForClass(RelationRelationId, sequence, RelationRelationId, kind);
    }
    CommandCounterIncrement();
}

// ALTER SEQUENCE refuses an identity's sequence. It also locks the sequence, which an application that calls nextval()
// before it inserts takes ahead of the table, and others after it. So this follows process_owned_by(), under the locks
// of the two tables. A sequence that the new column had goes to the old one, or is dropped.
void move_sequence(const AlterSeqStmt* statement) {
    List* name = list_copy(defGetQualifiedName(linitial_node(DefElem, statement->options)));
    const char* column = strVal(llast(name));
    const Oid table = RangeVarGetRelid(makeRangeVarFromNameList(list_delete_last(name)), AccessExclusiveLock, false);
    const ObjectAddress to{RelationRelationId, table, get_attnum(table, column)};
    const ObjectAddress moved{RelationRelationId, RangeVarGetRelid(statement->sequence, AccessShareLock, false), 0};
    ObjectAddress from{RelationRelationId, InvalidOid, 0};
    const bool was_identity = sequenceIsOwned(moved.objectId, DEPENDENCY_INTERNAL, &from.objectId, &from.objectSubId);

    bool is_identity = false;
    for (const Oid sequence : pg::each<Oid>(getOwnedSequences(table))) {
        ObjectAddress owner{RelationRelationId, InvalidOid, 0};
        if (sequenceIsOwned(sequence, DEPENDENCY_INTERNAL, &owner.objectId, &owner.objectSubId) &&
            owner.objectSubId == to.objectSubId) {
            is_identity = true;
            const ObjectAddress displaced{RelationRelationId, sequence, 0};
            disown(sequence);
            was_identity ? recordDependencyOn(&displaced, &from, DEPENDENCY_INTERNAL)
                         : performDeletion(&displaced, DROP_RESTRICT, PERFORM_DELETION_INTERNAL);
        }
    }
    Assert(is_identity || !was_identity);
    disown(moved.objectId);
    recordDependencyOn(&moved, &to, is_identity ? DEPENDENCY_INTERNAL : DEPENDENCY_AUTO);
    widen_sequence(moved.objectId, get_atttype(table, static_cast<AttrNumber>(to.objectSubId)));
    CommandCounterIncrement();
}

}  // namespace

void run_swap_statement(const char* statement) {
    auto* parsed = linitial_node(RawStmt, pg_parse_query(statement));
    const auto* alter = IsA(parsed->stmt, AlterTableStmt) ? castNode(AlterTableStmt, parsed->stmt) : nullptr;
    const auto* command = alter != nullptr ? linitial_node(AlterTableCmd, alter->cmds) : nullptr;
    if (command != nullptr && command->subtype == AT_AddConstraint) {
        add_unchecked(statement, parsed, castNode(Constraint, command->def));
    } else if (command != nullptr && command->subtype == AT_AttachPartition) {
        attach_unchecked(statement, alter->relation, castNode(PartitionCmd, command->def));
    } else if (IsA(parsed->stmt, AlterSeqStmt)) {
        move_sequence(castNode(AlterSeqStmt, parsed->stmt));
    } else if (const RoleSpec* grantor =
                   IsA(parsed->stmt, GrantStmt) ? castNode(GrantStmt, parsed->stmt)->grantor : nullptr) {
        // GRANTED BY takes only the current role. This repeats a grant that the role had made.
        pg::as_role(get_rolespec_oid(grantor, false), {}, [&] {
            run_as_usual(statement);
            return true;
        });
    } else {
        run_as_usual(statement);
    }
}

}  // namespace braid::backfill
