#include "braid/buffer/flat_row.hpp"

#include "braid/pg/memory.hpp"

namespace braid::buffer {
namespace {

// Heap tuples and minimal tuples agree from this field on.
constexpr size_t kCommonStart = offsetof(HeapTupleHeaderData, t_infomask2);

HeapTuple stored_tuple_of(TupleTableSlot* slot) {
    HeapTuple tuple = nullptr;
    if (TTS_IS_BUFFERTUPLE(slot) || TTS_IS_HEAPTUPLE(slot)) {
        tuple = reinterpret_cast<HeapTupleTableSlot*>(slot)->tuple;
    } else if (TTS_IS_MINIMALTUPLE(slot) && reinterpret_cast<MinimalTupleTableSlot*>(slot)->mintuple != nullptr) {
        tuple = reinterpret_cast<MinimalTupleTableSlot*>(slot)->tuple;
    }
    // A tuple from before an ADD COLUMN is short, and the target would fill it with its own defaults.
    const bool whole = tuple != nullptr && HeapTupleHeaderGetNatts(tuple->t_data) == slot->tts_tupleDescriptor->natts;
    return whole && !HeapTupleHasExternal(tuple) ? tuple : nullptr;
}

}  // namespace

void RowFormer::measure(TupleTableSlot* slot, MemoryContext scratch) {
    external_bytes_ = 0;
    stored_ = stored_tuple_of(slot);
    if (stored_ != nullptr) {
        length_ = stored_->t_len;
        return;
    }
    slot_getallattrs(slot);
    descriptor_ = slot->tts_tupleDescriptor;
    values_ = slot->tts_values;
    nulls_ = slot->tts_isnull;
    measure_values();
    weigh_external_values(scratch);
}

void RowFormer::measure_values() {
    has_nulls_ = std::memchr(nulls_, 1, descriptor_->natts) != nullptr;
    header_length_ = MAXALIGN(SizeofHeapTupleHeader + (has_nulls_ ? BITMAPLEN(descriptor_->natts) : 0));
    length_ = header_length_ + heap_compute_data_size(descriptor_, values_, nulls_);
}

// A pointer into a permanent table can travel, since the statement's snapshot keeps the value alive. A pointer into
// this process's memory or temporary tables is replaced by the value.
void RowFormer::weigh_external_values(MemoryContext scratch) {
    bool has_private = false;
    for_each_external_value(descriptor_, values_, nulls_, [&](int /*column*/, varlena* pointer) {
        external_bytes_ += toast_datum_size(PointerGetDatum(pointer)) + 2 * MAXIMUM_ALIGNOF;
        has_private = has_private || is_private(pointer);
    });
    if (!has_private || weight() > largest_shared_weight_) {
        return;
    }
    pg::in_context(scratch, [&] {
        const std::span<Datum> values = pg::make_array<Datum>(descriptor_->natts);
        std::copy_n(values_, values.size(), values.begin());
        values_ = values.data();
        for_each_external_value(descriptor_, values_, nulls_, [&](int column, varlena* pointer) {
            if (is_private(pointer)) {
                external_bytes_ -= toast_datum_size(values[column]) + 2 * MAXIMUM_ALIGNOF;
                values[column] = PointerGetDatum(detoast_external_attr(pointer));
            }
        });
    });
    measure_values();
}

bool RowFormer::is_private(const varlena* pointer) {
    if (!VARATT_IS_EXTERNAL_ONDISK(pointer)) {
        return true;
    }
    if (const Oid table = toast_table_of(pointer); table != last_toast_table_) {
        last_toast_table_is_temporary_ = get_rel_persistence(table) == RELPERSISTENCE_TEMP;
        last_toast_table_ = table;
    }
    return last_toast_table_is_temporary_;
}

void RowFormer::store(char* memory, RowTag tag) const {
    auto* header = reinterpret_cast<HeapTupleHeader>(memory);
    if (stored_ != nullptr) {
        std::memset(memory, 0, kCommonStart);
        std::memcpy(memory + kCommonStart, reinterpret_cast<char*>(stored_->t_data) + kCommonStart,
                    length_ - kCommonStart);
    } else {
        std::memset(memory, 0, length_);  // padding must be zero
        HeapTupleHeaderSetNatts(header, descriptor_->natts);
        header->t_hoff = header_length_;
        heap_fill_tuple(descriptor_, values_, nulls_, memory + header_length_, length_ - header_length_,
                        &header->t_infomask, has_nulls_ ? header->t_bits : nullptr);
    }
    HeapTupleHeaderSetDatumLength(header, length_);
    std::memcpy(memory + kTagOffset, &tag, sizeof(tag));
}

}  // namespace braid::buffer
