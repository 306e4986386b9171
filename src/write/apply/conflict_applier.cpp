#include "braid/write/apply/conflict_applier.hpp"

#include "braid/pg/compat.hpp"
#include "braid/pg/memory.hpp"
#include "braid/pg/row_checks.hpp"
#include "braid/pg/unsafe/index_internals.hpp"
#include "braid/pg/unsafe/worker_writes.hpp"
#include "braid/write/pipeline/give_way.hpp"

namespace braid::write {
namespace {

// Above READ COMMITTED, meeting a row that the snapshot cannot see would be an anomaly. This follows
// ExecCheckTupleVisible().
void require_visible(Relation table, TupleTableSlot* row, const EState* estate) {
    const TransactionId inserter = HeapTupleHeaderGetXmin(ExecFetchSlotHeapTuple(row, false, nullptr)->t_data);
    if (!table_tuple_satisfies_snapshot(table, row, estate->es_snapshot) &&
        !TransactionIdIsCurrentTransactionId(inserter)) {
        raise_concurrent_change(TM_Updated);
    }
}

using Holder = pg::KeyHolder;

// The position of the leaf's only arbiter, if that is a B-tree on plain key columns.
std::optional<int> plain_arbiter_of(const OpenLeaf* leaf) {
    std::optional<int> found;
    for (int position = 0; position < leaf->info.ri_NumIndices; ++position) {
        const Relation index = leaf->info.ri_IndexRelationDescs[position];
        const FormData_pg_index* form = index->rd_index;
        const IndexInfo* info = leaf->info.ri_IndexRelationInfo[position];
        if (leaf->arbiters != NIL ? !list_member_oid(leaf->arbiters, form->indexrelid)
                                  : !form->indisunique && !form->indisexclusion) {
            continue;
        }
        if (found || !pg::takes_plain_entries(index, info) || form->indnatts != form->indnkeyatts) {
            return std::nullopt;
        }
        found = position;
    }
    return found;
}

TupleTableSlot* in_slot(OpenLeaf* leaf, HeapTuple row) {
    TupleTableSlot* slot = ExecStoreHeapTuple(row, leaf->slot, false);
    slot->tts_tableOid = RelationGetRelid(leaf->table());
    return slot;
}

}  // namespace

void ConflictApplier::store(OpenLeaf* leaf, std::span<Row> rows) {
    if (leaf->info.ri_NumIndices == 0) {
        AppendApplier::store(leaf, rows);
        return;
    }
    const std::optional<int> arbiter = may_toast_ ? std::nullopt : plain_arbiter_of(leaf);
    for (Row& row : arbiter ? store_together(leaf, *arbiter, rows) : rows) {
        store_alone(leaf, &row);
    }
    ExecClearTuple(actions_of(leaf)->old_row);
    ExecClearTuple(actions_of(leaf)->locked_row);
}

std::span<AppendApplier::Row> ConflictApplier::store_together(OpenLeaf* leaf, int arbiter, std::span<Row> rows) {
    struct Found {
        HeapTupleData tuple;
        buffer::RowTag tag;
        IndexTuple entry;
        Holder holder;
    };
    Relation table = leaf->table();
    Relation index = leaf->info.ri_IndexRelationDescs[arbiter];
    // An entry points to its row's number for now, so the first row with a key sorts first.
    const std::span<pg::IndexEntry> entries = pg::make_array<pg::IndexEntry>(rows.size());
    for (size_t i = 0; i < rows.size(); ++i) {
        entries[i].tuple = pg::form_index_entry(table, index, &rows[i].carrier.tuple, {{}, static_cast<uint16>(i + 1)});
    }
    pg::sort_index_entries(index, entries);
    const std::span<Holder> holders = pg::make_array<Holder>(rows.size());
    pg::find_holders(table, index, entries, holders);
    const std::span<Found> found = pg::make_array<Found>(rows.size());
    for (size_t i = 0; i < rows.size(); ++i) {
        const size_t number = entries[i].tuple->t_tid.ip_posid - 1;
        found[number] = {rows[number].carrier.tuple, rows[number].tag, entries[i].tuple, holders[i]};
    }

    // The rows are put back as they are dealt with: the new ones, the resolved ones, and the rest.
    size_t done = 0;
    const auto put_back = [&](const Found& row, size_t position) {
        rows[position].carrier.tuple = row.tuple;
        rows[position].tag = row.tag;
        return &rows[position];
    };
    pg::skip_index_in_executor(&leaf->info, arbiter);
    for (const Found& row : found) {
        if (row.holder.kind == Holder::Kind::Nobody) {
            entries[done] = {row.entry, 0, false};
            put_back(row, done++);
        }
    }
    const size_t inserted = done;
    if (inserted > 0) {
        ChangeApplier::store(leaf, rows.first(inserted));
    }
    for (size_t i = 0; i < inserted; ++i) {
        entries[i].tuple->t_tid = rows[i].outcome.place;
    }

    const LeafActions* actions = actions_of(leaf);
    size_t entry_count = inserted;
    for (Found& row : found) {
        CHECK_FOR_INTERRUPTS();
        if (row.holder.kind != Holder::Kind::Row) {
            continue;
        }
        const std::optional<Result> result = try_to_resolve(leaf, put_back(row, done), row.holder.row);
        if (!result) {
            row.holder.kind = Holder::Kind::Unsure;
        } else if (rows[done++].outcome = result->stored; result->entries == pg::NewEntries::All) {
            HeapTuple stored = ExecFetchSlotHeapTuple(actions->new_row, false, nullptr);
            entries[entry_count++] = {pg::form_index_entry(table, index, stored, result->stored.place), 0, false};
        }
        ResetPerTupleExprContext(estate_);
    }
    pg::sort_and_add_entries(table, index, entries.first(inserted), pg::EntryKeys::New);
    pg::sort_and_add_entries(table, index, entries.subspan(inserted, entry_count - inserted),
                             actions->arbiter_probes == NIL ? pg::EntryKeys::Unchanged : pg::EntryKeys::MaybeUnchanged);
    pg::skip_index_in_executor(&leaf->info, arbiter, false);

    const size_t first_left = done;
    for (const Found& row : found) {
        if (row.holder.kind == Holder::Kind::Unsure) {
            put_back(row, done++);
        }
    }
    Assert(done == rows.size());
    return rows.subspan(first_left);
}

// This follows the speculative insert in ExecInsert().
void ConflictApplier::store_alone(OpenLeaf* leaf, Row* row) {
    std::optional<RowOutcome> outcome;
    while (!outcome) {
        CHECK_FOR_INTERRUPTS();
        TupleTableSlot* slot = in_slot(leaf, &row->carrier.tuple);
        ItemPointerData conflicting;
        if (pg::in_context(GetPerTupleMemoryContext(estate_), [&] {
                return pg::is_free_of_conflicts(&leaf->info, slot, estate_, &conflicting, leaf->arbiters);
            })) {
            outcome = try_to_insert(leaf, slot, &row->carrier.slot);
        } else if (const std::optional<Result> result = try_to_resolve(leaf, row, conflicting)) {
            outcome = result->stored;
        }
        ResetPerTupleExprContext(estate_);
    }
    row->outcome = *outcome;
}

// `row` is for the indexes, and `carrier` holds the same tuple for the table.
std::optional<RowOutcome> ConflictApplier::try_to_insert(OpenLeaf* leaf, TupleTableSlot* row, TupleTableSlot* carrier) {
    require_free_keys(actions_of(leaf)->probes, row, nullptr);
    const TransactionId transaction = GetCurrentTransactionId();
    const bool may_toast = pg::may_be_toasted(ExecFetchSlotHeapTuple(carrier, false, nullptr));
    bool is_withdrawn = false;
    bool needs_recheck = false;
    const auto insert = [&] {
        const uint32 token = SpeculativeInsertionLockAcquire(transaction);
        pg::insert_speculatively(leaf->table(), carrier, estate_->es_output_cid, token);
        if (may_toast && plan_.keeps_command_unused) {
            pg::start_unused_command_after_toasting();  // an index's function comes next
        }
        row->tts_tid = carrier->tts_tid;
        needs_recheck = pg::insert_index_entries(&leaf->info, row, estate_, &is_withdrawn, leaf->arbiters) != NIL;
        table_tuple_complete_speculative(leaf->table(), carrier, token, !is_withdrawn);
        SpeculativeInsertionLockRelease(transaction);
    };
    pg::in_context(GetPerTupleMemoryContext(estate_), [&] { guards_.around(leaf->table(), may_toast, insert, true); });
    if (is_withdrawn) {
        return std::nullopt;
    }
    index_later(leaf, carrier->tts_tid);
    return RowOutcome{carrier->tts_tid, needs_recheck};
}

// This follows ExecOnConflictUpdate().
std::optional<ChangeApplier::Result> ConflictApplier::try_to_resolve(OpenLeaf* leaf, Row* row,
                                                                     ItemPointerData conflicting) {
    const LeafActions* actions = actions_of(leaf);
    if (recipe_.matched == NIL) {
        if (IsolationUsesXactSnapshot()) {
            table_tuple_fetch_row_version(leaf->table(), &conflicting, SnapshotAny, actions->old_row);
            require_visible(leaf->table(), actions->old_row, estate_);
        }
        ++counts_.conflicts;
        return Result{};
    }

    TM_FailureData failure{};
    const TM_Result locked = table_tuple_lock(leaf->table(), &conflicting, estate_->es_snapshot, actions->old_row,
                                              estate_->es_output_cid, actions->update_lock, LockWaitBlock, 0, &failure);
    if (locked == TM_Updated || locked == TM_Deleted) {
        if (IsolationUsesXactSnapshot()) {
            raise_concurrent_change(locked);
        }
        return std::nullopt;
    }
    if (locked != TM_Ok) {
        give_way("a row came up that the statement had already changed");
    }
    if (IsolationUsesXactSnapshot()) {
        require_visible(leaf->table(), actions->old_row, estate_);
    }

    const Result result = act(leaf, in_slot(leaf, &row->carrier.tuple), true, row->tag.place);
    // A row that waited for stock would be overtaken by later ones with its key.
    if (result.trouble != TM_Ok || result.change == Change::ForStock) {
        give_way("a conflicting row has large values that this transaction stored");
    }
    ++counts_.conflicts;
    counts_.filtered_conflicts += result.change == Change::None ? 1 : 0;
    return result;
}

}  // namespace braid::write
