#pragma once

// A flat row is a heap tuple that starts with its length, as a composite datum does, padded to 8 bytes. The server
// can insert it where it lies. Until then, the rest of its visibility fields hold a tag.

#include "braid/buffer/destination_buffers.hpp"
#include "braid/pg/compat.hpp"

namespace braid::buffer {

struct RowTag {
    uint64 line : 40;   // of the input, or 0
    uint64 place : 24;  // for the sender's own use
};

// Turns slots into flat rows in two steps, so that the caller can choose the memory in between.
class RowFormer {
public:
    // Rows up to `largest_shared_weight` are made readable by other processes.
    explicit RowFormer(size_t largest_shared_weight) : largest_shared_weight_(largest_shared_weight) {}

    // May allocate in `scratch`, which the caller resets after store().
    void measure(TupleTableSlot* slot, MemoryContext scratch);
    void store(char* memory, RowTag tag) const;

    [[nodiscard]] size_t size() const { return MAXALIGN(length_); }
    // The size plus that of the out-of-line values.
    [[nodiscard]] size_t weight() const { return size() + external_bytes_; }
    [[nodiscard]] bool may_toast() const { return external_bytes_ > 0 || length_ > TOAST_TUPLE_THRESHOLD; }

private:
    void measure_values();
    void weigh_external_values(MemoryContext scratch);
    bool is_private(const varlena* pointer);

    size_t largest_shared_weight_;
    Oid last_toast_table_ = InvalidOid;
    bool last_toast_table_is_temporary_ = false;

    HeapTuple stored_ = nullptr;  // set when the slot's own tuple can be copied as it is
    TupleDesc descriptor_ = nullptr;
    Datum* values_ = nullptr;
    bool* nulls_ = nullptr;
    bool has_nulls_ = false;
    size_t header_length_ = 0;
    size_t length_ = 0;
    size_t external_bytes_ = 0;
};

constexpr size_t kTagOffset = offsetof(DatumTupleFields, datum_typmod);

inline RowTag tag_of(const HeapTupleHeaderData* row) {
    RowTag tag{};
    std::memcpy(&tag, reinterpret_cast<const char*>(row) + kTagOffset, sizeof(tag));
    return tag;
}

// Calls `use(HeapTupleData)` on each row of a batch. `use` may overwrite the row's header.
template <typename Use>
void for_each_row(Segment* batch, Use use) {
    for (Segment* segment = batch; segment != nullptr; segment = segment->next()) {
        for (uint32 offset = 0; offset < segment->used;) {
            HeapTupleData row{};
            row.t_data = reinterpret_cast<HeapTupleHeader>(segment->rows() + offset);
            row.t_len = HeapTupleHeaderGetDatumLength(row.t_data);
            offset += MAXALIGN(row.t_len);
            use(row);
        }
    }
}

// Calls `use(column, pointer)` on each value that is stored outside the row.
template <typename Use>
void for_each_external_value(TupleDesc descriptor, const Datum* values, const bool* nulls, Use use) {
    for (int column = 0; column < descriptor->natts; ++column) {
        if (!nulls[column] && pg::is_varlena_column(descriptor, column)) {
            auto* value = reinterpret_cast<varlena*>(DatumGetPointer(values[column]));
            if (VARATT_IS_EXTERNAL_NON_EXPANDED(value)) {
                use(column, value);
            }
        }
    }
}

inline Oid toast_table_of(const varlena* on_disk_pointer) {
    varatt_external pointer;
    std::memcpy(&pointer, VARDATA_EXTERNAL(on_disk_pointer), sizeof(pointer));
    return pointer.va_toastrelid;
}

}  // namespace braid::buffer
