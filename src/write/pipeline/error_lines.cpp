#include "braid/write/pipeline/error_lines.hpp"

namespace braid::write {

ErrorsNameLines::ErrorsNameLines(Oid target, RowSource* source)
    : table_name_(get_rel_name(target)), source_(source), callback_{error_context_stack, describe, this} {
    blame_line(0);
    error_context_stack = &callback_;
}

void ErrorsNameLines::describe(void* self) {
    const auto* lines = static_cast<const ErrorsNameLines*>(self);
    if (blamed_line != 0) {
        errcontext("COPY %s, line " UINT64_FORMAT, lines->table_name_, blamed_line);
    } else if (lines->source_ != nullptr) {
        lines->source_->describe_error();
    }
}

ErrorContextCallback* ErrorsNameLines::context_for_workers() {
    ErrorContextCallback* top = error_context_stack;
    return top != nullptr && top->callback == describe ? top->previous : top;
}

}  // namespace braid::write
