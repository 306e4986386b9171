#pragma once

#include "braid/backfill/store.hpp"

namespace braid::backfill {

struct KeyRange {
    KeyValue after;
    KeyValue up_to;
};

// Quoted, and always with its schema.
const char* qualified_name(Oid relation);
// For messages: (a, b).
const char* describe_key(const List* values);

// A stream's table, locked, and the key by which it is read. Its queries run as the current role.
class Source {
public:
    // By the primary key, or by the unique index of the given name.
    static Source choose(Oid oid, const char* index_name);
    // Raises an error if the table or its key is no longer what the stream's positions refer to.
    static Source reopen(const Stream& stream);

    [[nodiscard]] const char* name() const { return name_; }
    [[nodiscard]] List* key_columns() const { return columns_; }
    // The types and collations that decide the key's order.
    [[nodiscard]] const char* key_order() const { return order_; }

    [[nodiscard]] int64 estimate_rows() const;
    // NIL if the table is empty.
    [[nodiscard]] KeyValue last_key() const;
    // NIL if the range has fewer rows.
    [[nodiscard]] KeyValue key_of_row(const KeyRange& range, int64 number) const;
    // As a relation named `batch`. With no range, it has only the columns.
    [[nodiscard]] EphemeralNamedRelation read(const std::optional<KeyRange>& range) const;

private:
    Source(Relation table, Relation index);

    // Each column, followed by `suffix`.
    [[nodiscard]] const char* column_list(const char* suffix = "") const;
    // Compares the key with the range's end if `is_end`, and otherwise with its start.
    [[nodiscard]] const char* comparison(const KeyRange& range, bool is_end) const;
    [[nodiscard]] ParamListInfo parameters_for(const KeyRange& range) const;
    [[nodiscard]] KeyValue select_key(const char* sql, const KeyRange& range) const;

    const char* name_;
    List* columns_ = NIL;
    List* types_ = NIL;
    const char* order_;
};

// Fixes the end of a stream that has not begun.
void begin_stream(Stream* stream, const Source& source);

}  // namespace braid::backfill
