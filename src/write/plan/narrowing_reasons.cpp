#include "braid/write/plan/narrowing_reasons.hpp"

#include "braid/pg/catalog.hpp"
#include "braid/pg/memory.hpp"
#include "braid/settings.hpp"
#include "braid/write/plan/foreign_key.hpp"
#include "braid/write/plan/write_plan.hpp"

namespace braid::write {
namespace {

void add_once(Blockers* blockers, Oid catalog, Oid object, const char* reason, const char* hint) {
    if (const char* name = pg::describe_object(catalog, object); blockers->first_mention(name)) {
        blockers->add_narrowing(name, reason, hint);
    }
}

void add_key_narrowings(Oid leaf, const LeaderWork& work, Blockers* blockers) {
    pg::scan_catalog<Form_pg_trigger>(
        TriggerRelationId, TriggerRelidNameIndexId, Anum_pg_trigger_tgrelid, leaf,
        [&](HeapTuple /*row*/, Form_pg_trigger trigger, TupleDesc /*descriptor*/) {
            const auto add = [&](const char* reason, const char* hint) {
                add_once(blockers, ConstraintRelationId, pg::root_constraint_of(trigger->tgconstraint), reason, hint);
            };
            if (!pg::trigger_is_enabled(trigger->tgenabled)) {
                return;
            }
            if (trigger->tgfoid == F_UNIQUE_KEY_RECHECK) {
                add("is deferrable, so the leader alone reads the source, and rechecks rows that may be duplicates",
                    "Create it again as NOT DEFERRABLE.");
            } else if (trigger->tgfoid == F_RI_FKEY_CHECK_INS && work.after_triggers) {
                add("is beside an AFTER row trigger, so the leader checks every row",
                    "Use a statement trigger with a transition table.");
            } else if (trigger->tgfoid == F_RI_FKEY_CHECK_INS && !ForeignKey::of(trigger->tgconstraint).is_plain()) {
                add("is one that only the leader can check, so the leader alone reads the source",
                    "Writers check a key that refers to another, unpartitioned table, with built-in types that match, "
                    "and that is not both deferrable and cascading.");
            }
        });
}

bool has_toast_table(Oid table) {
    bool found = false;
    pg::with_cached_row<Form_pg_class>(RELOID, table,
                                       [&](HeapTuple /*row*/, auto form) { found = OidIsValid(form->reltoastrelid); });
    return found;
}

}  // namespace

void add_table_narrowings(Oid target, std::span<const LeafFacts> leaves, const LeaderWork& work, Blockers* blockers) {
    const char* table = pg::describe_object(RelationRelationId, target);
    if (std::ranges::any_of(leaves, &LeafFacts::is_temporary)) {
        blockers->add_narrowing(table, "is temporary, so the leader writes alone", "Use an UNLOGGED table.");
    }
    if (std::ranges::any_of(leaves, &LeafFacts::is_foreign)) {
        blockers->add_narrowing(table, "has foreign partitions, whose rows the leader alone sends",
                                "Set the wrapper's batch_size option, if it has one.");
    }
    if (std::ranges::any_of(leaves, &LeafFacts::has_brin_index)) {
        blockers->add_narrowing(table, "has a BRIN index, so the leader alone reads the source to keep its order",
                                "If the order does not matter, create the index after the load.");
    }
    if (XLogLogicalInfoActive() && std::ranges::any_of(leaves, [](const LeafFacts& leaf) {
            return leaf.is_logged && has_toast_table(leaf.oid);
        })) {
        blockers->add_narrowing(
            table, "can hold rows of over 2 kB, and under wal_level logical those are stored one batch at a time",
            "Nothing is needed for smaller rows.");
    }
    for (const LeafFacts& leaf : leaves) {
        CHECK_FOR_INTERRUPTS();
        if (leaf.has_triggers) {
            add_key_narrowings(leaf.oid, work, blockers);
        }
    }
}

void add_server_narrowings(Blockers* blockers) {
    if (settings::writers() == 1) {
        blockers->add_narrowing("the session", "allows one writer, so the leader writes alone",
                                "Raise braid.max_writers, or set it to 0 and raise max_parallel_workers_per_gather.");
    } else if (std::min(max_parallel_workers, max_worker_processes) < settings::writers() - 1) {
        blockers->add_narrowing("the worker pool", "is too small for all the writers",
                                "Raise max_parallel_workers and max_worker_processes.");
    }
    if (pg::shared_memory_allowance() < kLeastSharedAllowance) {
        blockers->add_narrowing("shared memory", "is nearly used up, so the leader writes alone", "Enlarge /dev/shm.");
    }
}

}  // namespace braid::write
