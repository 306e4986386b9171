#include "braid/buffer/packed_row.hpp"

#include "braid/pg/memory.hpp"

namespace braid::buffer {
namespace {

constexpr size_t kWord = sizeof(uint64);
constexpr size_t kWordBits = 64;
constexpr size_t kLengthBits = 32;

size_t words_for(size_t bytes) { return (bytes + kWord - 1) / kWord; }
size_t word_of_null(size_t column) { return (kLengthBits + column) / kWordBits; }
uint64 bit_of_null(size_t column) { return uint64{1} << ((kLengthBits + column) % kWordBits); }

// As a table stores it, so that most values need no copy.
const char* in_shortest_form(const varlena* plain) {
    if (!VARATT_CAN_MAKE_SHORT(plain)) {
        return reinterpret_cast<const char*>(plain);
    }
    const size_t bytes = VARATT_CONVERTED_SHORT_SIZE(plain);
    auto* packed = static_cast<char*>(palloc(bytes));
    SET_VARSIZE_SHORT(packed, bytes);
    std::memcpy(packed + VARHDRSZ_SHORT, VARDATA(plain), bytes - VARHDRSZ_SHORT);
    return packed;
}

// A pointer into a table can travel, since the statement's snapshot keeps the value alive. One into memory cannot.
const char* portable(Datum value, bool canonical) {
    auto* data = reinterpret_cast<varlena*>(DatumGetPointer(value));
    if (canonical) {
        return VARATT_IS_SHORT(data) && !VARATT_IS_EXTERNAL(data) ? reinterpret_cast<const char*>(data)
                                                                  : in_shortest_form(pg_detoast_datum(data));
    }
    if (VARATT_IS_EXTERNAL(data) && !VARATT_IS_EXTERNAL_ONDISK(data)) {
        data = detoast_external_attr(data);
    }
    return reinterpret_cast<const char*>(data);
}

}  // namespace

RowPacker::RowPacker(TupleDesc descriptor, bool canonical)
    : columns_(pg::make_array<Column>(descriptor->natts)),
      header_words_((kLengthBits + columns_.size() + kWordBits - 1) / kWordBits),
      canonical_(canonical) {
    for (int i = 0; i < descriptor->natts; ++i) {
        columns_[i] = {TupleDescAttr(descriptor, i)->attlen, TupleDescAttr(descriptor, i)->attbyval, nullptr, 0};
    }
}

size_t RowPacker::stored_bytes(const Column& column, const char* data) {
    return column.length > 0 ? column.length : column.length == -1 ? VARSIZE_ANY(data) : strlen(data) + 1;
}

uint32 RowPacker::measure(TupleTableSlot* slot) {
    slot_getallattrs(slot);
    slot_ = slot;
    size_t words = header_words_;
    for (size_t i = 0; i < columns_.size(); ++i) {
        Column& column = columns_[i];
        if (slot->tts_isnull[i]) {
            continue;
        }
        if (column.by_value) {
            ++words;
            continue;
        }
        const Datum value = slot->tts_values[i];
        column.data = column.length == -1 ? portable(value, canonical_) : DatumGetPointer(value);
        column.bytes = stored_bytes(column, column.data);
        words += words_for(column.bytes);
    }
    if (!AllocSizeIsValid(words * kWord)) {
        ereport(ERROR, errcode(ERRCODE_PROGRAM_LIMIT_EXCEEDED), errmsg("a row of over 1 GB cannot be exchanged"));
    }
    return size_ = words * kWord;
}

void RowPacker::store(char* memory) const {
    auto* header = reinterpret_cast<uint64*>(memory);
    uint64* out = header + 1;
    header[0] = size_;
    for (; out < header + header_words_; ++out) {
        *out = 0;
    }
    for (size_t i = 0; i < columns_.size(); ++i) {
        const Column& column = columns_[i];
        if (slot_->tts_isnull[i]) {
            header[word_of_null(i)] |= bit_of_null(i);
        } else if (column.by_value) {
            // A narrow value may come with or without its sign extended.
            const size_t unused_bits = kWordBits - CHAR_BIT * column.length;
            *out++ = static_cast<int64>(uint64{slot_->tts_values[i]} << unused_bits) >> unused_bits;
        } else {
            out[words_for(column.bytes) - 1] = 0;
            std::memcpy(out, column.data, column.bytes);
            out += words_for(column.bytes);
        }
    }
}

TupleTableSlot* RowPacker::unpack(const char* row, TupleTableSlot* slot) const {
    const auto* header = reinterpret_cast<const uint64*>(row);
    const uint64* in = header + header_words_;
    ExecClearTuple(slot);
    for (size_t i = 0; i < columns_.size(); ++i) {
        if ((slot->tts_isnull[i] = (header[word_of_null(i)] & bit_of_null(i)) != 0)) {
            slot->tts_values[i] = 0;
        } else if (columns_[i].by_value) {
            slot->tts_values[i] = *in++;
        } else {
            slot->tts_values[i] = PointerGetDatum(in);
            in += words_for(stored_bytes(columns_[i], reinterpret_cast<const char*>(in)));
        }
    }
    return ExecStoreVirtualTuple(slot);
}

}  // namespace braid::buffer
