#include "braid/write/plan/target_survey.hpp"

#include "braid/pg/catalog.hpp"
#include "braid/pg/memory.hpp"
#include "braid/pg/nodes.hpp"
#include "braid/write/plan/foreign_key.hpp"

namespace braid::write {
namespace {

bool is_treated_as_catalog(HeapTuple table) {
    const auto* form = reinterpret_cast<Form_pg_class>(GETSTRUCT(table));
    // Even parsing no options is slow enough to show over many partitions.
    const std::optional<Datum> stored = pg::column_of(table, RELOID, Anum_pg_class_reloptions);
    const auto* options =
        stored ? reinterpret_cast<StdRdOptions*>(heap_reloptions(form->relkind, *stored, false)) : nullptr;
    return IsCatalogRelationOid(form->oid) || (options != nullptr && options->user_catalog_table);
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

std::optional<List*> TargetSurvey::confirm(const LeafFacts& facts, const WritePlan& plan, bool is_target,
                                           CodeGraph* code) {
    Blockers blockers;
    TargetSurvey survey(code, &blockers, plan.events);
    survey.target_ = facts.oid;
    const LeafFacts now = survey.check_table(facts.oid, is_target);
    const bool is_fit = !blockers.force_fallback() && plan.work.covers(survey.work()) && now.access <= facts.access &&
                        now.has_triggers <= facts.has_triggers && now.has_before_trigger <= facts.has_before_trigger &&
                        now.is_logged <= facts.is_logged;
    return is_fit ? std::optional(survey.leaders_indexes()) : std::nullopt;
}

void TargetSurvey::survey_tree(Oid table, bool is_default, int depth) {
    check_stack_depth();
    CHECK_FOR_INTERRUPTS();
    LeafFacts facts = check_table(table, depth == 0);
    if (get_rel_relkind(table) != RELKIND_PARTITIONED_TABLE) {
        facts.has_parent_below_target = depth > 1;
        facts.has_referenced_parent = false;
        facts.check_bounds = is_default || (depth == 0 && get_rel_relispartition(table));
        leaves_ = lappend(leaves_, pg::make<LeafFacts>(facts));
        return;
    }
    Oid default_partition = InvalidOid;
    pg::with_cached_row<Form_pg_partitioned_table>(PARTRELID, table, [&](HeapTuple row, auto form) {
        default_partition = form->partdefid;
        check_partition_key(row, table);
    });
    const int first_leaf = list_length(leaves_);
    for (const Oid child : pg::each<Oid>(find_inheritance_children(table, NoLock))) {
        survey_tree(child, child == default_partition, depth + 1);
    }
    for (int i = first_leaf; depth > 0 && facts.has_referenced_parent && i < list_length(leaves_); ++i) {
        static_cast<LeafFacts*>(list_nth(leaves_, i))->has_referenced_parent = true;
    }
}

void TargetSurvey::check_row_code(std::optional<Datum> expression, CodeJudge::User user) {
    if (expression && judge_.check_expression(pg::stored_expression(expression), CodePlace::RowCheck, user).leader) {
        work_.take_checking();
        if (events_.updates && blockers_->first_mention("row code of the leader's")) {
            blockers_->add(pg::describe_object(user.catalog, user.object), kNeedsLeaderInChange, kSimplifyIt);
        }
    }
}

// Extensions seldom label compiled support functions, and the server runs them in parallel index scans and builds
// without asking.
bool TargetSurvey::needs_leader(std::span<const Oid> operator_classes, CodePlace place, CodeJudge::User user) {
    CodeUses uses;
    for (const Oid operator_class : operator_classes) {
        if (is_built_in(operator_class)) {
            continue;
        }
        CatCList* support = SearchSysCacheList1(AMPROCNUM, ObjectIdGetDatum(get_opclass_family(operator_class)));
        for (int i = 0; i < support->n_members; ++i) {
            const Oid function = reinterpret_cast<Form_pg_amproc>(GETSTRUCT(&support->members[i]->tuple))->amproc;
            if (!pg::is_compiled(function)) {
                uses.add_function(function);
            }
        }
        ReleaseSysCacheList(support);
    }
    return judge_.check(uses, place, user).leader;
}

void TargetSurvey::check_partition_key(HeapTuple row, Oid table) {
    const CodeJudge::User user{RelationRelationId, table};
    check_row_code(pg::column_of(row, PARTRELID, Anum_pg_partitioned_table_partexprs), user);
    if (needs_leader(pg::oids_in(pg::column_of(row, PARTRELID, Anum_pg_partitioned_table_partclass)),
                     CodePlace::RowCheck, user)) {
        work_.take_checking();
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
        facts.is_temporary = form->relpersistence == RELPERSISTENCE_TEMP;
        facts.is_logged = form->relpersistence == RELPERSISTENCE_PERMANENT;
        if (!events_.stores_rows()) {
            return;
        }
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
            check_pending_lists(&facts);
        }
    });
    return facts;
}

void TargetSurvey::check_foreign_leaf(LeafFacts* facts) {
    const ForeignServer* server = GetForeignServer(GetForeignServerIdByRelId(facts->oid));
    facts->is_foreign = true;
    work_.keeps_order = work_.keeps_order || events_.inserts;
    facts->is_plain_postgres_fdw =
        !facts->has_triggers && strcmp(GetForeignDataWrapper(server->fdwid)->fdwname, "postgres_fdw") == 0;
    check_generated_columns(facts->oid);
}

// Returns whether the table holds rows that writers would store themselves.
bool TargetSurvey::check_storage(HeapTuple row) {
    const auto* form = reinterpret_cast<Form_pg_class>(GETSTRUCT(row));
    const auto block = [&](const char* reason, const char* hint) {
        blockers_->add(pg::describe_relation(form->oid), reason, hint);
        return false;
    };
    if (form->relkind == RELKIND_PARTITIONED_TABLE) {
        return false;
    }
    // The executor lets only a refresh write a materialized view.
    if (form->relkind != RELKIND_RELATION && form->relkind != RELKIND_MATVIEW) {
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
    pg::scan_catalog<Form_pg_trigger>(TriggerRelationId, TriggerRelidNameIndexId, Anum_pg_trigger_tgrelid, facts->oid,
                                      [&](HeapTuple row, Form_pg_trigger /*trigger*/, TupleDesc descriptor) {
                                          check_trigger(row, descriptor, is_target, facts);
                                      });
}

void TargetSurvey::check_trigger(HeapTuple row, TupleDesc descriptor, bool is_target, LeafFacts* facts) {
    const auto* trigger = reinterpret_cast<Form_pg_trigger>(GETSTRUCT(row));
    const bool on_insert = events_.inserts && TRIGGER_FOR_INSERT(trigger->tgtype);
    const bool on_change = (events_.updates && TRIGGER_FOR_UPDATE(trigger->tgtype)) ||
                           (events_.deletes && TRIGGER_FOR_DELETE(trigger->tgtype));
    if ((!on_insert && !on_change) || !pg::trigger_is_enabled(trigger->tgenabled)) {
        return;
    }
    if (is_target && (pg::column_of(row, descriptor, Anum_pg_trigger_tgnewtable) ||
                      pg::column_of(row, descriptor, Anum_pg_trigger_tgoldtable))) {
        work_.after_rows = true;
    }
    if (!TRIGGER_FOR_ROW(trigger->tgtype)) {
        return;
    }

    const CodeJudge::User user{TriggerRelationId, trigger->oid};
    CodeUses code;
    code.collect(pg::stored_expression(pg::column_of(row, descriptor, Anum_pg_trigger_tgqual)));
    facts->has_triggers = true;
    if (TRIGGER_FOR_BEFORE(trigger->tgtype)) {
        facts->has_before_trigger = facts->has_before_trigger || on_insert;
        code.add_trigger(trigger->tgfoid, facts->oid);
        if (!judge_.check(code, CodePlace::BeforeRow, user).leader) {
            return;
        }
        work_.take_preparing();
        if (on_change && blockers_->first_mention(psprintf("trigger of the leader's %u", trigger->tgfoid))) {
            blockers_->add(pg::describe_object(user.catalog, user.object), kNeedsLeaderInChange, kSimplifyIt);
        }
    } else if (trigger->tgfoid == F_RI_FKEY_CHECK_INS && trigger->tgisinternal) {
        (ForeignKey::of(trigger->tgconstraint).is_plain() ? work_.plain_keys : work_.other_keys) = true;
    } else if (TRIGGER_FOR_AFTER(trigger->tgtype)) {
        judge_.check(code, CodePlace::AfterRow, user);
        constexpr std::array<Oid, 2> kChecks{F_RI_FKEY_CHECK_UPD, F_UNIQUE_KEY_RECHECK};
        facts->has_referenced_parent =
            facts->has_referenced_parent ||
            (RI_FKey_trigger_type(trigger->tgfoid) == RI_TRIGGER_PK && !OidIsValid(trigger->tgparentid));
        work_.after_rows = true;
        work_.after_triggers = work_.after_triggers || std::ranges::count(kChecks, trigger->tgfoid) == 0;
    }
}

void TargetSurvey::check_constraints(Oid table) {
    pg::scan_catalog<Form_pg_constraint>(ConstraintRelationId, ConstraintRelidTypidNameIndexId,
                                         Anum_pg_constraint_conrelid, table,
                                         [&](HeapTuple row, Form_pg_constraint constraint, TupleDesc descriptor) {
                                             check_row_code(pg::column_of(row, descriptor, Anum_pg_constraint_conbin),
                                                            {ConstraintRelationId, constraint->oid});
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
                check_row_code(pg::column_of(row, descriptor, Anum_pg_attrdef_adbin),
                               {AttrDefaultRelationId, value->oid});
            }
        });
}

}  // namespace braid::write
