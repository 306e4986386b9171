#include "braid/write/apply/key_checks.hpp"

#include "braid/pg/memory.hpp"
#include "braid/pg/nodes.hpp"
#include "braid/pg/unsafe/btree_search.hpp"

namespace braid::write {
namespace {

// Well below what an index entry can hold.
constexpr size_t kLongestKey = 1000;

int64 integer_of(Datum value, int width) {
    return width == sizeof(int64)   ? DatumGetInt64(value)
           : width == sizeof(int32) ? DatumGetInt32(value)
                                    : DatumGetInt16(value);
}

int count_nulls(const ForeignKey& key, TupleTableSlot* row) {
    return static_cast<int>(std::count_if(key.columns.begin(), key.columns.begin() + key.column_count,
                                          [&](AttrNumber column) { return slot_attisnull(row, column); }));
}

// Null if the key cannot be in the index, or is too long to try.
IndexTuple entry_for(const ForeignKey& key, Relation index, TupleTableSlot* row) {
    std::array<Datum, INDEX_MAX_KEYS> values;
    std::array<bool, INDEX_MAX_KEYS> nulls;
    std::fill_n(nulls.begin(), RelationGetNumberOfAttributes(index), true);
    size_t bytes = 0;
    for (int i = 0; i < key.column_count; ++i) {
        const int position = key.index_positions[i];
        const Datum value = values[position] = slot_getattr(row, key.columns[i], &nulls[position]);
        const FormData_pg_attribute* own = TupleDescAttr(row->tts_tupleDescriptor, key.columns[i] - 1);
        const int width = TupleDescAttr(RelationGetDescr(index), position)->attlen;
        if (own->attbyval && own->attlen != width) {
            const int64 number = integer_of(value, own->attlen);
            if (integer_of(values[position] = Int64GetDatum(number), width) != number) {
                return nullptr;
            }
        }
        bytes += own->attlen == -1 ? toast_raw_datum_size(value) : own->attlen;
    }
    return bytes <= kLongestKey ? index_form_tuple(RelationGetDescr(index), values.data(), nulls.data()) : nullptr;
}

}  // namespace

KeyChecks::KeyChecks(const SharedParts& shared, KeyDoubts* doubts, EState* estate)
    : doubts_(doubts),
      parent_gates_(shared.parent_gates),
      estate_(estate),
      locked_keys_(make_key_set(shared.header->plan.memory.key_bytes)) {
    initStringInfo(&image_);
}

List* KeyChecks::keys_of(const OpenLeaf* leaf) {
    List* keys = NIL;
    const TriggerDesc* triggers = leaf->info.ri_TrigDesc;
    for (int i = 0; triggers != nullptr && i < triggers->numtriggers; ++i) {
        if (checks_new_keys(triggers->triggers[i])) {
            const ForeignKey key = ForeignKey::of(triggers->triggers[i].tgconstraint);
            keys = lappend(keys, pg::make<Key>(key, key.is_plain() ? open_parent(key) : nullptr));
        }
    }
    return keys;
}

// The leader has locked it together with the leaf.
KeyChecks::Parent* KeyChecks::open_parent(const ForeignKey& key) {
    for (Parent* parent : pg::each<Parent*>(parents_)) {
        if (RelationGetRelid(parent->index) == key.plain_index) {
            return parent;
        }
    }
    return pg::in_context(memory_, [&] {
        Relation table = table_open(key.parent, RowShareLock);
        auto* parent =
            pg::make<Parent>(table, index_open(key.plain_index, RowShareLock), table_slot_create(table, nullptr));
        parents_ = lappend(parents_, parent);
        return parent;
    });
}

void KeyChecks::check(OpenLeaf* leaf, std::span<HeapTuple> rows, std::span<const uint64> lines) {
    if (leaf->foreign_keys == NIL) {
        leaf->foreign_keys = pg::in_context(leaf->memory, [&] { return keys_of(leaf); });
    }
    const std::span<bool> doubtful = pg::make_array<bool>(rows.size());
    for (const Key* key : pg::each<const Key*>(leaf->foreign_keys)) {
        if (key->parent != nullptr) {
            check_key(*key, leaf->slot, rows, doubtful);
        } else {
            std::ranges::fill(doubtful, true);
        }
    }

    const std::span<KeyDoubts::Row> doubts = pg::make_array<KeyDoubts::Row>(std::ranges::count(doubtful, true));
    for (size_t i = 0, next = 0; next < doubts.size(); ++i) {
        if (doubtful[i]) {
            doubts[next++] = {leaf->lane, rows[i]->t_self, lines[i]};
        }
    }
    if (!doubts.empty()) {
        doubts_->add(doubts);
    }
}

void KeyChecks::check_key(const Key& key, TupleTableSlot* slot, std::span<HeapTuple> rows, std::span<bool> doubtful) {
    // An entry points to its row's number.
    std::span<pg::IndexEntry> entries = pg::make_array<pg::IndexEntry>(rows.size());
    size_t count = 0;
    for (size_t i = 0; i < rows.size(); ++i) {
        ExecStoreHeapTuple(rows[i], slot, false);
        if (const int nulls = count_nulls(key.facts, slot); nulls > 0) {
            doubtful[i] = doubtful[i] || (key.facts.matches_fully && nulls < key.facts.column_count);
        } else if (locked_keys_.contains(key.facts.image_of(slot, &image_))) {
            continue;
        } else if (IndexTuple entry = entry_for(key.facts, key.parent->index, slot)) {
            ItemPointerSet(&entry->t_tid, i, FirstOffsetNumber);
            entries[count++].tuple = entry;
        } else {
            doubtful[i] = true;
        }
    }
    if ((entries = entries.first(count)).empty()) {
        return;
    }

    pg::sort_index_entries(key.parent->index, entries);
    const std::span<pg::KeyHolder> holders = pg::make_array<pg::KeyHolder>(count);
    pg::find_holders(key.parent->table, key.parent->index, entries, holders);
    bool is_locked = false;
    for (size_t i = 0; i < count; ++i) {
        CHECK_FOR_INTERRUPTS();
        const size_t row = ItemPointerGetBlockNumber(&entries[i].tuple->t_tid);
        if (!entries[i].repeats_key) {
            is_locked = holders[i].kind == pg::KeyHolder::Kind::Row && lock(*key.parent, holders[i].row);
        }
        if (is_locked && !entries[i].repeats_key && !locked_keys_.is_full()) {
            locked_keys_.add(key.facts.image_of(ExecStoreHeapTuple(rows[row], slot, false), &image_));
        }
        doubtful[row] = doubtful[row] || !is_locked;
    }
    ExecClearTuple(key.parent->locked_row);
}

// The server takes any lock of this transaction for the process's own, so two writers never have one row in hand. The
// statement's snapshot keeps the row from being pruned since it was found.
bool KeyChecks::lock(const Parent& parent, ItemPointerData place) {
    Gate& gate = parent_gates_[ItemPointerGetBlockNumber(&place) % parent_gates_.size()];
    TM_FailureData failure{};
    gate.enter(true);
    const TM_Result result =
        table_tuple_lock(parent.table, &place, estate_->es_snapshot, parent.locked_row, GetCurrentCommandId(false),
                         LockTupleKeyShare, LockWaitSkip, TUPLE_LOCK_FLAG_LOCK_UPDATE_IN_PROGRESS, &failure);
    gate.leave(true);
    // Above READ COMMITTED, the server's check reads through the transaction's snapshot.
    return result == TM_Ok && (!IsolationUsesXactSnapshot() ||
                               table_tuple_satisfies_snapshot(parent.table, parent.locked_row, estate_->es_snapshot));
}

void KeyChecks::close() {
    for (const Parent* parent : pg::each<const Parent*>(parents_)) {
        ExecDropSingleTupleTableSlot(parent->locked_row);
        index_close(parent->index, RowShareLock);
        table_close(parent->table, RowShareLock);
    }
}

// No leaf has an AFTER row trigger of the user's, so this queues only the checks of keys. They go in the order of
// COPY's lines, so that the error names the key that stock's would.
void queue_key_checks(std::span<KeyDoubts::Row> doubts, std::span<const LeafFacts> leaves, EState* statement) {
    std::ranges::sort(doubts, {}, &KeyDoubts::Row::line);
    const std::span<ResultRelInfo*> infos = pg::make_array<ResultRelInfo*>(leaves.size());
    for (const KeyDoubts::Row& row : doubts) {
        CHECK_FOR_INTERRUPTS();
        ResultRelInfo*& info = infos[row.lane];
        info = info != nullptr ? info : ExecGetTriggerResultRel(statement, leaves[row.lane].oid, nullptr);
        // The event takes only the row's place, since such a trigger has no condition.
        TupleTableSlot* slot = ExecGetReturningSlot(statement, info);
        ExecClearTuple(slot)->tts_tid = row.place;
        ExecARInsertTriggers(statement, info, slot, NIL, nullptr);
    }
}

}  // namespace braid::write
