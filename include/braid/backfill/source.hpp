#pragma once

#include "braid/backfill/job.hpp"

namespace braid::backfill {

// Quoted, and always with its schema.
const char* qualified_name(Oid relation);
// For messages: (a, b).
const char* describe_key(const List* values);
// Quoted, with commas between them.
const char* column_list(const List* names, const char* prefix = "");

// Where a walk through a range ends early. Rows with one key are never parted, so it may pass any of these.
struct WalkLimit {
    int64 rows = INT64_MAX;
    int64 bytes = INT64_MAX;
    int64 visits = INT64_MAX;
};

struct Walk {
    int64 rows = 0;            // that passed the filter
    int64 visits = 0;          // with those that did not
    KeyValue limit_key = NIL;  // at which a limit was reached
    bool has_rest = false;     // the range goes on past that key
    EphemeralNamedRelation batch = nullptr;
};

// A stream's table, locked, and the key by which it is read. Its queries run as the current role, with the active
// snapshot.
class Source {
public:
    struct KeyColumn {
        const char* name;
        Oid type;
        Oid column_collation;
        Oid index_collation;
        Oid family;
        RegProcedure compare;
    };

    // `key` names an index or its first columns. If it is null, the primary key is taken, or else a unique index.
    static Source choose(Oid oid, const char* key);
    // Raises an error if the table or its key is no longer what the stream's positions refer to.
    static Source reopen(const Stream& stream);

    [[nodiscard]] const char* name() const { return name_; }
    [[nodiscard]] std::span<const KeyColumn> key() const { return key_; }
    [[nodiscard]] List* key_columns() const;
    // The types, collations and operators that decide the key's order.
    [[nodiscard]] const char* key_order() const { return order_; }
    // What to select from, with the stream's filter.
    [[nodiscard]] const char* filtered_rows() const;

    [[nodiscard]] int64 estimate_rows() const;
    // NIL if the table is empty.
    [[nodiscard]] KeyValue last_key() const;
    // Of the last few rows up to the key, whole.
    [[nodiscard]] int64 hash_of_rows_before(KeyValue key) const;
    [[nodiscard]] Walk count(const KeyRange& range, WalkLimit limit) const;
    // Also gives the rows, as a relation named `batch`.
    [[nodiscard]] Walk read(const KeyRange& range, WalkLimit limit) const;
    [[nodiscard]] EphemeralNamedRelation empty_batch() const;

private:
    enum class Direction : uint8_t { Onward, Back };

    // By as many of the index's first `columns` as it sorts alike.
    Source(Relation table, Relation index, int columns);

    [[nodiscard]] const char* sorted_column(const KeyColumn& column) const;
    [[nodiscard]] const char* operator_for(Direction direction, bool or_equal) const;
    [[nodiscard]] const char* order_by(Direction direction) const;
    // Compares the key's first `columns` with the range's end or its start.
    [[nodiscard]] const char* bound(const KeyRange& range, bool is_end, size_t columns) const;
    [[nodiscard]] ParamListInfo parameters_for(const KeyRange& range) const;
    void run(const char* sql, const KeyRange& range, DestReceiver* receiver) const;
    [[nodiscard]] Walk walk(const KeyRange& range, WalkLimit limit, bool keeps_rows) const;

    const char* name_;
    const char* prefix_;  // of its columns
    std::span<KeyColumn> key_;
    const char* order_ = nullptr;
    std::array<const char*, BTMaxStrategyNumber + 1> operators_{};
    bool has_nulls_first_;  // in ascending order
    const char* filter_ = nullptr;
    bool is_descending_ = false;
};

// Raises an error unless the text is one expression, which cannot reach out of the parentheses around it.
void check_filter(const char* filter);

}  // namespace braid::backfill
