#include "braid/backfill/key_walker.hpp"

#include "braid/backfill/stream_settings.hpp"

namespace braid::backfill {
namespace {

// As it is stored, with what it has in the TOAST table.
int64 bytes_of(TupleTableSlot* row, TupleDesc columns) {
    if (TTS_IS_BUFFERTUPLE(row)) {
        HeapTuple stored = ExecFetchSlotHeapTuple(row, false, nullptr);
        if (!HeapTupleHasExternal(stored)) {
            return stored->t_len;
        }
    }
    slot_getallattrs(row);
    size_t bytes = SizeofHeapTupleHeader + heap_compute_data_size(columns, row->tts_values, row->tts_isnull);
    for (int i = 0; i < columns->natts; ++i) {
        if (!row->tts_isnull[i] && TupleDescAttr(columns, i)->attlen == -1 &&
            VARATT_IS_EXTERNAL(DatumGetPointer(row->tts_values[i]))) {
            bytes += toast_datum_size(row->tts_values[i]);
        }
    }
    return static_cast<int64>(bytes);
}

bool is_true(TupleTableSlot* row, int column) {
    bool is_null = false;
    return DatumGetBool(slot_getattr(row, column, &is_null)) && !is_null;
}

}  // namespace

EphemeralNamedRelation make_batch(TupleDesc columns) {
    auto* batch = pg::make<EphemeralNamedRelationData>();
    batch->md.name = pstrdup("batch");
    batch->md.enrtype = ENR_NAMED_TUPLESTORE;
    batch->md.tupdesc = columns;
    batch->reldata = tuplestore_begin_heap(false, false, work_mem);
    return batch;
}

KeyWalker::KeyWalker(std::span<const Source::KeyColumn> key, Shape shape, WalkLimit limit)
    : receiver_{[](TupleTableSlot* row, DestReceiver* self) { return of(self)->receive(row); },
                [](DestReceiver* self, int /*operation*/, TupleDesc columns) {
                    pg::in_context(of(self)->memory_, [&] { of(self)->start(columns); });
                },
                [](DestReceiver* /*self*/) {}, [](DestReceiver* /*self*/) {}, DestTuplestore},
      key_(key),
      shape_(shape),
      limit_(limit),
      memory_(CurrentMemoryContext),
      key_positions_(pg::make_array<int>(key.size())),
      comparisons_(pg::make_array<FmgrInfo>(key.size())),
      limit_values_(pg::make_array<Datum>(key.size())) {}

void KeyWalker::start(TupleDesc columns) {
    columns_ = CreateTemplateTupleDesc(columns->natts - (shape_.has_range_flag ? 1 : 0) - (shape_.has_filter ? 1 : 0));
    for (AttrNumber number = 1, last = static_cast<AttrNumber>(columns_->natts); number <= last; ++number) {
        TupleDescCopyEntry(columns_, number, columns, number);
    }
    for (size_t i = 0; i < key_.size(); ++i) {
        key_positions_[i] = SPI_fnumber(columns_, key_[i].name);
        Assert(key_positions_[i] > 0);
        fmgr_info(key_[i].compare, &comparisons_[i]);
    }
    walk_.batch = shape_.keeps_rows ? make_batch(columns_) : nullptr;
}

bool KeyWalker::receive(TupleTableSlot* row) {
    if (shape_.has_range_flag && !is_true(row, columns_->natts + 1)) {
        return false;
    }
    if (walk_.limit_key != NIL && !has_limit_key(row)) {
        walk_.has_rest = true;
        return false;
    }
    ++walk_.visits;
    if (!shape_.has_filter || is_true(row, row->tts_tupleDescriptor->natts)) {
        ++walk_.rows;
        if (shape_.keeps_rows) {
            keep(row);
        }
    }
    if (walk_.limit_key == NIL &&
        (walk_.rows >= limit_.rows || bytes_ >= limit_.bytes || walk_.visits >= limit_.visits)) {
        pg::in_context(memory_, [&] { note_limit(row); });
    }
    return true;
}

void KeyWalker::keep(TupleTableSlot* row) {
    bytes_ += bytes_of(row, columns_);
    if (shape_.has_range_flag || shape_.has_filter) {
        slot_getallattrs(row);
        tuplestore_putvalues(rows_of(walk_.batch), columns_, row->tts_values, row->tts_isnull);
    } else {
        tuplestore_puttupleslot(rows_of(walk_.batch), row);
    }
    ++walk_.batch->md.enrtuples;
}

void KeyWalker::note_limit(TupleTableSlot* row) {
    slot_getallattrs(row);
    walk_.limit_key = with_exact_text([&] {
        KeyValue texts = NIL;
        for (size_t i = 0; i < key_.size(); ++i) {
            const FormData_pg_attribute* column = TupleDescAttr(columns_, key_positions_[i] - 1);
            if (row->tts_isnull[key_positions_[i] - 1]) {
                ereport(ERROR, errcode(ERRCODE_NOT_NULL_VIOLATION), errmsg("key column \"%s\" is null", key_[i].name));
            }
            limit_values_[i] = datumCopy(row->tts_values[key_positions_[i] - 1], column->attbyval, column->attlen);
            Oid function = InvalidOid;
            bool is_varlena = false;
            getTypeOutputInfo(key_[i].type, &function, &is_varlena);
            texts = lappend(texts, OidOutputFunctionCall(function, limit_values_[i]));
        }
        return texts;
    });
}

bool KeyWalker::has_limit_key(TupleTableSlot* row) {
    for (size_t i = 0; i < key_.size(); ++i) {
        bool is_null = false;
        const Datum value = slot_getattr(row, key_positions_[i], &is_null);
        if (is_null ||
            DatumGetInt32(FunctionCall2Coll(&comparisons_[i], key_[i].index_collation, value, limit_values_[i])) != 0) {
            return false;
        }
    }
    return true;
}

}  // namespace braid::backfill
