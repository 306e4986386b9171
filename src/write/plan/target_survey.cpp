#include "braid/write/plan/target_survey.hpp"

#include "braid/pg/catalog.hpp"
#include "braid/pg/memory.hpp"
#include "braid/pg/nodes.hpp"

namespace braid::write {
namespace {

using policy::Access;

const char* describe_relation(Oid relation) { return pg::describe_object(RelationRelationId, relation); }

bool is_built_in_index_method(Oid method) {
    constexpr std::array<Oid, 6> kMethods{BTREE_AM_OID,  HASH_AM_OID, GIST_AM_OID,
                                          SPGIST_AM_OID, GIN_AM_OID,  BRIN_AM_OID};
    return std::ranges::find(kMethods, method) != kMethods.end();
}

bool has_pending_list(HeapTuple gin_index) {
    const auto* options = reinterpret_cast<GinOptions*>(
        ginoptions(pg::column_of(gin_index, RELOID, Anum_pg_class_reloptions).value_or(0), false));
    return options == nullptr ? GIN_DEFAULT_USE_FASTUPDATE : options->useFastUpdate;
}

bool is_treated_as_catalog(HeapTuple table) {
    const auto* form = reinterpret_cast<Form_pg_class>(GETSTRUCT(table));
    // Even parsing no options is slow enough to show over many partitions.
    const std::optional<Datum> stored = pg::column_of(table, RELOID, Anum_pg_class_reloptions);
    const auto* options =
        stored ? reinterpret_cast<StdRdOptions*>(heap_reloptions(form->relkind, *stored, false)) : nullptr;
    return IsCatalogRelationOid(form->oid) || (options != nullptr && options->user_catalog_table);
}

// The index that the user made: the topmost one, on the target or below it, that a partition's index belongs to.
Oid index_as_created(Oid index, Oid target) {
    for (const Oid parent : pg::each<Oid>(get_partition_ancestors(index))) {
        if (IndexGetRelation(index, true) == target) {
            break;
        }
        index = parent;
    }
    return index;
}

// The server refuses the option on a partitioned index, so that gets a loop over its leaves.
const char* turn_off_fastupdate(Oid index) {
    if (get_rel_relkind(index) != RELKIND_PARTITIONED_INDEX) {
        return psprintf("Run: ALTER INDEX %s SET (fastupdate = off);", pg::relation_name(index));
    }
    const char* name = quote_literal_cstr(pg::relation_name(index));
    const char* tag = "";
    while (strstr(name, psprintf("$%s$", tag)) != nullptr) {
        tag = psprintf("%s_", tag);
    }
    return psprintf(
        "Run: DO $%s$ DECLARE leaf regclass; BEGIN FOR leaf IN SELECT relid FROM pg_partition_tree(%s) WHERE isleaf "
        "LOOP "
        "EXECUTE format('ALTER INDEX %%s SET (fastupdate = off)', leaf); END LOOP; END $%s$;",
        tag, name, tag);
}

std::span<const Oid> oids_in(std::optional<Datum> vector) {
    if (!vector) {
        return {};
    }
    const auto* oids = reinterpret_cast<const oidvector*>(DatumGetPointer(*vector));
    return {oids->values, static_cast<size_t>(oids->dim1)};
}

}  // namespace

std::span<LeafFacts> TargetSurvey::survey(Oid target) {
    target_ = target;
    survey_tree(target, false, 0);
    const std::span<LeafFacts> leaves = pg::make_array<LeafFacts>(list_length(leaves_));
    size_t count = 0;
    for (const LeafFacts* leaf : pg::each<const LeafFacts*>(leaves_)) {
        leaves[count++] = *leaf;
    }
    std::ranges::sort(leaves, {}, &LeafFacts::oid);
    return leaves;
}

bool TargetSurvey::confirm(const LeafFacts& facts, const LeaderWork& work, bool is_target) {
    Blockers blockers;
    TargetSurvey survey(&blockers);
    survey.target_ = facts.oid;
    const LeafFacts now = survey.check_table(facts.oid, is_target);
    return !blockers.force_fallback() && work.covers(survey.work()) && now.access <= facts.access &&
           now.has_triggers <= facts.has_triggers && now.has_before_trigger <= facts.has_before_trigger &&
           now.is_logged <= facts.is_logged;
}

void TargetSurvey::survey_tree(Oid table, bool is_default, int depth) {
    check_stack_depth();
    CHECK_FOR_INTERRUPTS();
    LeafFacts facts = check_table(table, depth == 0);
    if (get_rel_relkind(table) != RELKIND_PARTITIONED_TABLE) {
        facts.has_parent_below_target = depth > 1;
        facts.check_bounds = is_default || (depth == 0 && get_rel_relispartition(table));
        leaves_ = lappend(leaves_, pg::make<LeafFacts>(facts));
        return;
    }
    Oid default_partition = InvalidOid;
    pg::with_cached_row<Form_pg_partitioned_table>(PARTRELID, table, [&](HeapTuple row, auto form) {
        default_partition = form->partdefid;
        check_partition_key(row, table);
    });
    for (const Oid child : pg::each<Oid>(find_inheritance_children(table, NoLock))) {
        survey_tree(child, child == default_partition, depth + 1);
    }
}

void TargetSurvey::check_partition_key(HeapTuple row, Oid table) {
    const CodeJudge::User user{RelationRelationId, table};
    judge_.check_expression(pg::stored_expression(pg::column_of(row, PARTRELID, Anum_pg_partitioned_table_partexprs)),
                            RunsIn::AnyWriter, user);
    for (const Oid operator_class : oids_in(pg::column_of(row, PARTRELID, Anum_pg_partitioned_table_partclass))) {
        judge_.check_operator_class(operator_class, user);
    }
}

LeafFacts TargetSurvey::check_table(Oid table, bool is_target) {
    LeafFacts facts{};
    facts.oid = table;
    pg::with_cached_row<Form_pg_class>(RELOID, table, [&](HeapTuple row, Form_pg_class form) {
        if (form->relhastriggers) {
            check_triggers(is_target, &facts);
        }
        if (is_target && form->relispartition) {
            // The bounds of the target itself are checked too, and they run the keys of the tables above it.
            for (const Oid ancestor : pg::each<Oid>(get_partition_ancestors(table))) {
                pg::with_cached_row<Form_pg_partitioned_table>(
                    PARTRELID, ancestor, [&](HeapTuple key, auto /*form*/) { check_partition_key(key, ancestor); });
            }
        }
        if (form->relkind == RELKIND_FOREIGN_TABLE && !is_target) {
            check_foreign_leaf(&facts);
            return;
        }
        if (!check_storage(row)) {
            return;
        }
        facts.is_logged = form->relpersistence == RELPERSISTENCE_PERMANENT;
        if (form->relchecks > 0) {
            check_constraints(table);
        }
        check_generated_columns(table);
        facts.has_indexes = facts.allows_sorted_runs = form->relhasindex;
        check_file(row, &facts);
        if (OidIsValid(form->reltoastrelid)) {
            pg::with_cached_row<Form_pg_class>(RELOID, form->reltoastrelid,
                                               [&](HeapTuple toast, auto /*form*/) { check_file(toast, &facts); });
        }
        if (form->relhasindex) {
            pg::scan_catalog<Form_pg_index>(
                IndexRelationId, IndexIndrelidIndexId, Anum_pg_index_indrelid, table,
                [&](HeapTuple index, auto /*form*/, TupleDesc descriptor) { check_index(index, descriptor, &facts); });
        }
    });
    return facts;
}

void TargetSurvey::check_foreign_leaf(LeafFacts* facts) {
    const ForeignServer* server = GetForeignServer(GetForeignServerIdByRelId(facts->oid));
    facts->is_foreign = work_.keeps_order = true;
    facts->is_plain_postgres_fdw =
        !facts->has_triggers && strcmp(GetForeignDataWrapper(server->fdwid)->fdwname, "postgres_fdw") == 0;
    check_generated_columns(facts->oid);
}

// Returns whether the table holds rows that writers would store themselves.
bool TargetSurvey::check_storage(HeapTuple row) {
    const auto* form = reinterpret_cast<Form_pg_class>(GETSTRUCT(row));
    const auto block = [&](const char* reason, const char* hint) {
        blockers_->add(describe_relation(form->oid), reason, hint);
        return false;
    };
    if (form->relpersistence == RELPERSISTENCE_TEMP) {
        return blockers_->first_mention("temporary table") &&
               block("is temporary, so workers cannot reach it", "Use an UNLOGGED table.");
    }
    if (form->relkind == RELKIND_PARTITIONED_TABLE) {
        return false;
    }
    if (form->relkind != RELKIND_RELATION) {
        return block("is not an ordinary table", "Load the tables that store its rows.");
    }
    if (form->relam != HEAP_TABLE_AM_OID) {
        return block("does not use the heap access method",
                     psprintf("Run: ALTER TABLE %s SET ACCESS METHOD heap;", pg::relation_name(form->oid)));
    }
    if (is_treated_as_catalog(row)) {
        return block("is a catalog table", "Load an ordinary table.");
    }
    return true;
}

void TargetSurvey::check_triggers(bool is_target, LeafFacts* facts) {
    pg::scan_catalog<Form_pg_trigger>(
        TriggerRelationId, TriggerRelidNameIndexId, Anum_pg_trigger_tgrelid, facts->oid,
        [&](HeapTuple row, Form_pg_trigger trigger, TupleDesc descriptor) {
            if (is_target && TRIGGER_FOR_INSERT(trigger->tgtype) &&
                pg::column_of(row, descriptor, Anum_pg_trigger_tgnewtable) &&
                pg::trigger_is_enabled(trigger->tgenabled)) {
                work_.after_rows = true;
            }
            if (!TRIGGER_FOR_INSERT(trigger->tgtype) || !TRIGGER_FOR_ROW(trigger->tgtype) ||
                !pg::trigger_is_enabled(trigger->tgenabled)) {
                return;
            }
            judge_.check_expression(pg::stored_expression(pg::column_of(row, descriptor, Anum_pg_trigger_tgqual)),
                                    RunsIn::BetweenRounds, {TriggerRelationId, trigger->oid});
            facts->has_triggers = true;
            if (TRIGGER_FOR_BEFORE(trigger->tgtype)) {
                judge_.check_before_trigger(trigger->tgfoid, {TriggerRelationId, trigger->oid});
                facts->has_before_trigger = work_.before_rows = true;
            } else if (TRIGGER_FOR_AFTER(trigger->tgtype)) {
                work_.after_rows = true;
                work_.after_triggers = work_.after_triggers || (trigger->tgfoid != F_RI_FKEY_CHECK_INS &&
                                                                trigger->tgfoid != F_UNIQUE_KEY_RECHECK);
            }
        });
}

void TargetSurvey::check_constraints(Oid table) {
    pg::scan_catalog<Form_pg_constraint>(
        ConstraintRelationId, ConstraintRelidTypidNameIndexId, Anum_pg_constraint_conrelid, table,
        [&](HeapTuple row, Form_pg_constraint constraint, TupleDesc descriptor) {
            judge_.check_expression(pg::stored_expression(pg::column_of(row, descriptor, Anum_pg_constraint_conbin)),
                                    RunsIn::AnyWriter, {ConstraintRelationId, constraint->oid});
        });
}

void TargetSurvey::check_generated_columns(Oid table) {
    pg::scan_catalog<Form_pg_attrdef>(
        AttrDefaultRelationId, AttrDefaultIndexId, Anum_pg_attrdef_adrelid, table,
        [&](HeapTuple row, Form_pg_attrdef value, TupleDesc descriptor) {
            HeapTuple column = SearchSysCacheAttNum(table, value->adnum);
            if (!HeapTupleIsValid(column)) {
                return;
            }
            const bool generated = reinterpret_cast<Form_pg_attribute>(GETSTRUCT(column))->attgenerated != '\0';
            ReleaseSysCache(column);
            if (generated) {
                judge_.check_expression(pg::stored_expression(pg::column_of(row, descriptor, Anum_pg_attrdef_adbin)),
                                        RunsIn::AnyWriter, {AttrDefaultRelationId, value->oid});
            }
        });
}

// An index that is not ready counts too: a concurrent build can make it ready during the load.
void TargetSurvey::check_index(HeapTuple row, TupleDesc descriptor, LeafFacts* facts) {
    const auto* index = reinterpret_cast<Form_pg_index>(GETSTRUCT(row));
    const CodeJudge::User user{RelationRelationId, index->indexrelid};
    for (const AttrNumber column : {Anum_pg_index_indexprs, Anum_pg_index_indpred}) {
        judge_.check_expression(pg::stored_expression(pg::column_of(row, descriptor, column)), RunsIn::AnyWriter, user);
    }
    for (const Oid operator_class : oids_in(pg::column_of(row, descriptor, Anum_pg_index_indclass))) {
        judge_.check_operator_class(operator_class, user);
    }

    pg::with_cached_row<Form_pg_class>(RELOID, index->indexrelid, [&](HeapTuple class_row, Form_pg_class form) {
        if (!is_built_in_index_method(form->relam)) {
            if (const std::optional<Oid> named = index_to_name(form->oid)) {
                blockers_->add(describe_relation(*named),
                               "uses an access method that is not known to allow several writers in one transaction",
                               "Create the index after the load.");
            }
        } else if (form->relam == GIN_AM_OID && has_pending_list(class_row)) {
            // The pending list is guarded by a page lock, and those do not conflict within a lock group.
            if (const std::optional<Oid> named = index_to_name(form->oid)) {
                blockers_->add_narrowing(describe_relation(*named),
                                         "has fastupdate on, so its table takes one writer at a time",
                                         turn_off_fastupdate(*named));
            }
            facts->access = Access::OneWriter;
        }
        facts->has_brin_index = facts->has_brin_index || form->relam == BRIN_AM_OID;
        check_file(class_row, facts);
    });
}

std::optional<Oid> TargetSurvey::index_to_name(Oid index) {
    const Oid created = index_as_created(index, target_);
    return blockers_->first_mention(psprintf("index %u", created)) ? std::optional(created) : std::nullopt;
}

// The rules for a file that is new in this transaction, which only the leader's relation cache knows about.
void TargetSurvey::check_file(HeapTuple class_row, LeafFacts* facts) {
    if (!TransactionIdIsCurrentTransactionId(HeapTupleHeaderGetRawXmin(class_row->t_data))) {
        return;
    }
    const auto* form = reinterpret_cast<Form_pg_class>(GETSTRUCT(class_row));
    Relation relation = RelationIdGetRelation(form->oid);
    const bool skips_wal = RelationIsPermanent(relation) && !RelationNeedsWAL(relation);
    const bool leader_skips_extension_lock =
        RELATION_IS_LOCAL(relation) && (!pg::kOnlyBrinSkipsExtensionLock || form->relam == BRIN_AM_OID);
    RelationClose(relation);

    if (form->relam == GIST_AM_OID && skips_wal) {
        // Without WAL, the stand-in LSNs that order page splits come from each process's own memory.
        if (const std::optional<Oid> named = index_to_name(form->oid)) {
            blockers_->add_narrowing(
                describe_relation(*named),
                "is written without WAL in this transaction, so its table takes one writer at a time",
                "Create the index after the load.");
        }
        facts->access = Access::OneWriter;
    }
    if (leader_skips_extension_lock) {
        if (blockers_->first_mention("new in this transaction")) {
            blockers_->add_narrowing(describe_relation(form->oid),
                                     "is new in this transaction, so the leader does not write beside the workers",
                                     "Allow one more writer with braid.max_writers.");
        }
        facts->access = std::max(facts->access, Access::LeaderAlone);
        facts->allows_sorted_runs = facts->allows_sorted_runs && form->relam != BTREE_AM_OID;
    }
}

}  // namespace braid::write
