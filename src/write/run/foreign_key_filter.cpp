#include "braid/write/run/foreign_key_filter.hpp"

#include "braid/pg/catalog.hpp"
#include "braid/pg/memory.hpp"
#include "braid/pg/nodes.hpp"
#include "braid/pg/unsafe/executor_state.hpp"
#include "braid/write/plan/foreign_key.hpp"

namespace braid::write {
namespace {

struct Key {
    Trigger* trigger;
    char enabled;
    ForeignKey key;
};

}  // namespace

ForeignKeyFilter::ForeignKeyFilter(size_t memory_bytes)
    : seen_(make_key_set(memory_bytes)),
      witnesses_(static_cast<Witness*>(palloc(seen_.capacity() * sizeof(Witness))), seen_.capacity()) {
    initStringInfo(&image_);
}

List* ForeignKeyFilter::keys_of(ResultRelInfo* leaf, bool deferrable_too) {
    List* keys = NIL;
    for (int i = 0; leaf->ri_TrigDesc != nullptr && i < leaf->ri_TrigDesc->numtriggers; ++i) {
        Trigger* trigger = &leaf->ri_TrigDesc->triggers[i];
        if (checks_new_keys(*trigger) && (deferrable_too || !trigger->tgdeferrable)) {
            keys = lappend(keys, pg::make<Key>(trigger, trigger->tgenabled, ForeignKey::of(trigger->tgconstraint)));
        }
    }
    return keys;
}

void ForeignKeyFilter::hide_known_keys(const List* keys, TupleTableSlot* row) {
    for (const Key* key : pg::each<const Key*>(keys)) {
        const policy::KeySet::Result result = seen_.add(key->key.image_of(row, &image_));
        if (result == policy::KeySet::Result::Present) {
            pg::set_trigger_firing(key->trigger, TRIGGER_DISABLED);
        } else if (result == policy::KeySet::Result::Added) {
            Assert(witness_count_ < witnesses_.size());
            witnesses_[witness_count_++] = {row->tts_tableOid, row->tts_tid};
        }
    }
}

void ForeignKeyFilter::hide_all(const List* keys) {
    for (const Key* key : pg::each<const Key*>(keys)) {
        pg::set_trigger_firing(key->trigger, TRIGGER_DISABLED);
    }
}

void ForeignKeyFilter::show_all(const List* keys) {
    for (const Key* key : pg::each<const Key*>(keys)) {
        pg::set_trigger_firing(key->trigger, key->enabled);
    }
}

void ForeignKeyFilter::verify_witnesses() const {
    for (Witness witness : witnesses_.first(witness_count_)) {
        Relation table = table_open(witness.table, NoLock);
        TupleTableSlot* slot = table_slot_create(table, nullptr);
        // This very version: a newer one may have another key.
        if (!table_tuple_fetch_row_version(table, &witness.row, SnapshotSelf, slot)) {
            ereport(ERROR, errcode(ERRCODE_TRIGGERED_DATA_CHANGE_VIOLATION),
                    errmsg("a row of \"%s\" was changed by a function of the statement that inserted it",
                           RelationGetRelationName(table)),
                    errhint("A function that changes data, even through another one, must be VOLATILE."));
        }
        ExecDropSingleTupleTableSlot(slot);
        table_close(table, NoLock);
    }
}

}  // namespace braid::write
