#include "braid/write/pipeline/row_numbers.hpp"

#include "braid/pg/nodes.hpp"
#include "braid/pg/unsafe/parallel_mode.hpp"
#include "braid/write/pipeline/error_lines.hpp"
#include "braid/write/plan/code_uses.hpp"

namespace braid::write {
namespace {

[[noreturn]] void raise_miscount() {
    elog(ERROR, "pg_braid miscounted the rows of a chunk");
    pg_unreachable();
}

}  // namespace

void RowNumbers::draw(std::span<Datum> numbers, uint64 first_line) const {
    Assert(!IsParallelWorker());
    pg::outside_parallel_mode([&] {
        for (size_t i = 0; i < numbers.size(); ++i) {
            blame_line(first_line != 0 ? first_line + i : 0);
            bool is_null = false;
            numbers[i] = ExecEvalExprSwitchContext(next_value_, context_, &is_null);
        }
    });
    blame_line(0);
}

void RowNumbers::begin_chunk(std::span<const Datum> numbers) {
    Assert(!unused_);
    unused_ = numbers;
}

void RowNumbers::number(TupleTableSlot* row) {
    Assert(TTS_IS_VIRTUAL(row) && !row->tts_isnull[column_ - 1]);
    Datum* value = &row->tts_values[column_ - 1];
    if (!unused_) {
        draw({value, 1}, 0);
    } else if (unused_->empty()) {
        raise_miscount();
    } else {
        *value = std::exchange(*unused_, unused_->subspan(1)).front();
    }
}

void RowNumbers::end_chunk() {
    if (!std::exchange(unused_, std::nullopt).value_or(std::span<const Datum>()).empty()) {
        raise_miscount();
    }
}

// A serial column narrows the value.
bool is_next_value(const Node* expression) {
    const auto* call = reinterpret_cast<const FuncExpr*>(expression);
    const bool narrows = IsA(expression, FuncExpr) && (call->funcid == F_INT4_INT8 || call->funcid == F_INT2_INT8);
    return OidIsValid(sequence_of(narrows ? static_cast<const Node*>(linitial(call->args)) : expression));
}

Expr* placeholder_for(const Expr* next_value) {
    const Oid type = exprType(pg::as_node(next_value));
    return &makeConst(type, -1, InvalidOid, get_typlen(type), 0, false, true)->xpr;
}

}  // namespace braid::write
