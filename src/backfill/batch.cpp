#include "braid/backfill/batch.hpp"

#include "braid/backfill/key_walker.hpp"
#include "braid/backfill/open_stream.hpp"
#include "braid/backfill/rescans.hpp"
#include "braid/backfill/table_marks.hpp"
#include "braid/pg/catalog_version.hpp"
#include "braid/pg/nodes.hpp"
#include "braid/pg/subtransaction.hpp"

namespace braid::backfill {
namespace {

struct Outcome {
    int64 rows_done = 0;
    int64 rows_stored = 0;
};

// Among rows that share a key, only a copy can tell the good from the bad. A statement that joins on the key would
// handle all of them each time.
Outcome run_all_but_bad_rows(Action* action, const Stream& stream, const Walk& walk) {
    Outcome outcome;
    if (walk.rows == 1 || stream.statement != nullptr || stream.is_mirror) {
        return outcome;
    }
    AfterTriggerSetState(makeNode(ConstraintsSetStmt));  // SET CONSTRAINTS ALL IMMEDIATE
    EphemeralNamedRelation single = make_batch(walk.batch->md.tupdesc);
    for_each_row(walk.batch, [&](TupleTableSlot* row) {
        tuplestore_clear(rows_of(single));
        tuplestore_puttupleslot(rows_of(single), row);
        ErrorData* error = pg::try_in_subtransaction([&] { outcome.rows_stored += action->run(single); });
        if (error != nullptr && error->sqlerrcode == ERRCODE_LOCK_NOT_AVAILABLE) {
            ReThrowError(error);
        }
        outcome.rows_done += error == nullptr ? 1 : 0;
    });
    tuplestore_end(rows_of(single));
    return outcome;
}

void save_progress(const Stream& stream, const Slot& slot, const Walk& walk, Outcome outcome) {
    const int64 rows_left = std::max<int64>(slot.rows_claimed - walk.rows, 1);
    update_row({stream.job, stream.number, slot.number},
               {{"pending", walk.has_rest},
                {"after_key", walk.has_rest ? walk.limit_key : slot.range.after},
                {"first_row", slot.first_row + slot.rows_claimed - rows_left},
                {"rows_claimed", static_cast<int>(rows_left)},
                {"rows_done", slot.rows_done + outcome.rows_done},
                {"rows_stored", slot.rows_stored + outcome.rows_stored}});
}

}  // namespace

bool Batch::has_skipped_key() const {
    return limit.rows == 1 && walk.limit_key != NIL &&
           pg::has_string(stream->skipped_keys, describe_key(walk.limit_key));
}

void Batch::run() {
    Assert(!IsolationUsesXactSnapshot());
    // The row lock makes the slot this worker's, and ends with the transaction however that ends.
    const std::optional<pg::Row> row = try_lock_row({stream->job, stream->number, slot});
    if (!row || !row->flag("pending")) {
        return;
    }
    const Slot taken = Slot::from(*row);
    range = taken.range;
    OpenStream* open = open_stream(*stream, Opening::ForBatch);
    // Its values may point into the source's TOAST table. The transaction's first snapshot keeps those from VACUUM.
    const Walk read = pg::with_latest_snapshot([&] { return open->source.read(taken.range, limit); });

    // After the read, whose locks keep the source as it was read.
    const TableMarks* new_marks = nullptr;
    if (const uint64 version = pg::catalog_version(); open->checked_version != version) {
        const auto* current = pg::make<Stream>(Stream::load(stream->job, stream->number).value_or(*stream));
        const auto* marks = pg::make<TableMarks>(*current, open->source, open->action->target());
        new_marks = marks->check(*open->action) ? marks : nullptr;
        open->checked_version = new_marks == nullptr ? version : 0;
    }

    walk = read;
    Outcome outcome;
    if (skips && has_skipped_key()) {
        outcome = run_all_but_bad_rows(open->action, *stream, walk);
    } else if (walk.rows > 0) {
        outcome = {walk.rows, open->action->run(walk.batch)};
    }
    tuplestore_end(rows_of(walk.batch));
    save_progress(*stream, taken, walk, outcome);

    // A check of the marks may have counted a whole table.
    const char* rescans =
        looks_for_rescans && new_marks == nullptr ? RescanWatch::warning(*stream, open->source, walk.visits) : nullptr;
    if (new_marks != nullptr || rescans != nullptr) {
        lock_job(stream->job);
    }
    if (new_marks != nullptr) {
        new_marks->save();
    }
    if (rescans != nullptr) {
        update_row(stream->key(), {{"rescans", rescans}});
    }
}

}  // namespace braid::backfill
