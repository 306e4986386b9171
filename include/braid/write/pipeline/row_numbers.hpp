#pragma once

#include "braid/pg/server.hpp"

namespace braid::write {

// The values of a column that comes from a sequence, in a partial source. Only the leader draws them, with the server's
// own call and in the order of the source, so they are stock's and so is currval(). It counts the rows of each chunk
// that it cuts, and sends as many values along.
class RowNumbers {
public:
    // `next_value` is the column's expression. A worker does not run it.
    RowNumbers(AttrNumber column, ExprState* next_value, ExprContext* context)
        : column_(column), next_value_(next_value), context_(context) {}

    // For the leader. `first_line` is 0 unless the rows are lines of COPY.
    void draw(std::span<Datum> numbers, uint64 first_line) const;

    // Without a chunk, the leader draws a value for each row as it comes.
    void begin_chunk(std::span<const Datum> numbers);
    void number(TupleTableSlot* row);
    void end_chunk();

private:
    AttrNumber column_;
    ExprState* next_value_;
    ExprContext* context_;
    std::optional<std::span<const Datum>> unused_;
};

// Whether the expression does no more than take the next value of a given sequence.
bool is_next_value(const Node* expression);

// What stands in for that expression while the rest of a row is computed.
Expr* placeholder_for(const Expr* next_value);

}  // namespace braid::write
