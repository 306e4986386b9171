#include "braid/write/run/foreign_key_filter.hpp"

#include "braid/pg/catalog.hpp"
#include "braid/pg/memory.hpp"
#include "braid/pg/nodes.hpp"
#include "braid/pg/unsafe/executor_state.hpp"

namespace braid::write {
namespace {

// Of the memory, for each slot of the set. Half of the slots are used, each with a witness and a key.
constexpr size_t kBytesPerSlot = 32;
constexpr size_t kStoredBytesPerSlot = 20;

struct Key {
    Trigger* trigger;
    char enabled;
    Oid root_constraint;  // partitions share their parent's
    int column_count;
    std::array<AttrNumber, INDEX_MAX_KEYS> columns;
};

Key* describe_key(Trigger* trigger) {
    auto* key = pg::make<Key>();
    key->trigger = trigger;
    key->enabled = trigger->tgenabled;
    key->root_constraint = pg::root_constraint_of(trigger->tgconstraint);
    pg::with_cached_row<Form_pg_constraint>(CONSTROID, trigger->tgconstraint, [&](HeapTuple row, auto /*form*/) {
        std::array<AttrNumber, INDEX_MAX_KEYS> referenced{};
        DeconstructFkConstraintRow(row, &key->column_count, key->columns.data(), referenced.data(), nullptr, nullptr,
                                   nullptr, nullptr, nullptr);
    });
    return key;
}

void append_bytes(StringInfo image, const void* bytes, size_t size) {
    appendBinaryStringInfoNT(image, static_cast<const char*>(bytes), static_cast<int>(size));
}

// Every value carries its own length, so different keys give different images.
void write_image(const Key& key, TupleTableSlot* row, StringInfo image) {
    resetStringInfo(image);
    append_bytes(image, &key.root_constraint, sizeof(Oid));
    for (const AttrNumber number : std::span(key.columns).first(key.column_count)) {
        bool is_null = false;
        const Datum value = slot_getattr(row, number, &is_null);
        const FormData_pg_attribute* column = TupleDescAttr(row->tts_tupleDescriptor, number - 1);
        append_bytes(image, &is_null, sizeof(is_null));
        if (!is_null && column->attbyval) {
            append_bytes(image, &value, sizeof(value));
        } else if (!is_null) {
            append_bytes(image, DatumGetPointer(value), datumGetSize(value, false, column->attlen));
        }
    }
}

policy::KeySet make_set(size_t memory_bytes) {
    const size_t slots = std::bit_floor(memory_bytes / kBytesPerSlot);
    const size_t storage = slots * kStoredBytesPerSlot;
    return {pg::make_array<uint32>(slots), {static_cast<char*>(palloc(storage)), storage}};
}

}  // namespace

ForeignKeyFilter::ForeignKeyFilter(size_t memory_bytes)
    : seen_(make_set(memory_bytes)),
      witnesses_(static_cast<Witness*>(palloc(seen_.capacity() * sizeof(Witness))), seen_.capacity()) {
    initStringInfo(&image_);
}

List* ForeignKeyFilter::keys_of(ResultRelInfo* leaf) {
    List* keys = NIL;
    for (int i = 0; leaf->ri_TrigDesc != nullptr && i < leaf->ri_TrigDesc->numtriggers; ++i) {
        Trigger* trigger = &leaf->ri_TrigDesc->triggers[i];
        if (trigger->tgfoid == F_RI_FKEY_CHECK_INS && trigger->tgisinternal && !trigger->tgdeferrable &&
            pg::trigger_is_enabled(trigger->tgenabled)) {
            keys = lappend(keys, describe_key(trigger));
        }
    }
    return keys;
}

void ForeignKeyFilter::hide_known_keys(const List* keys, TupleTableSlot* row) {
    for (const Key* key : pg::each<const Key*>(keys)) {
        write_image(*key, row, &image_);
        const policy::KeySet::Result result = seen_.add({image_.data, static_cast<size_t>(image_.len)});
        if (result == policy::KeySet::Result::Present) {
            pg::set_trigger_firing(key->trigger, TRIGGER_DISABLED);
        } else if (result == policy::KeySet::Result::Added) {
            Assert(witness_count_ < witnesses_.size());
            witnesses_[witness_count_++] = {row->tts_tableOid, row->tts_tid};
        }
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
