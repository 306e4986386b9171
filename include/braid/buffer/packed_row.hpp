#pragma once

// A packed row is for rows that are read again but never stored in a table. It is made of 8-byte words: its length and
// a bit for each NULL, then each other value, in one word or in as many as it needs.

#include "braid/pg/server.hpp"

namespace braid::buffer {

class RowPacker {
public:
    RowPacker() = default;
    // With `canonical`, rows whose values have the same bytes once detoasted get the same bytes too. Every
    // type of variable length must then accept a short header.
    RowPacker(TupleDesc descriptor, bool canonical);

    // May allocate in the current memory context, which the caller resets after store().
    uint32 measure(TupleTableSlot* slot);
    void store(char* memory) const;

    // The slot's values point into `row`.
    TupleTableSlot* unpack(const char* row, TupleTableSlot* slot) const;
    static uint32 size_of(const char* row) { return static_cast<uint32>(*reinterpret_cast<const uint64*>(row)); }

private:
    struct Column {
        int16 length;
        bool by_value;
        // Of the row that was measured, if it is passed by reference.
        const char* data;
        size_t bytes;
    };

    [[nodiscard]] static size_t stored_bytes(const Column& column, const char* data);

    std::span<Column> columns_;
    size_t header_words_ = 0;
    bool canonical_ = false;
    const TupleTableSlot* slot_ = nullptr;
    uint32 size_ = 0;
};

}  // namespace braid::buffer
