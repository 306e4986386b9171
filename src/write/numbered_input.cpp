#include "braid/write/numbered_input.hpp"

namespace braid::write {
namespace {

NumberedInput::Finder input_finder = nullptr;

}  // namespace

void NumberedInput::set_finder(Finder finder) { input_finder = finder; }

NumberedInput* NumberedInput::of(PlanState* source) { return input_finder != nullptr ? input_finder(source) : nullptr; }

// A worker that only writes has no input, and its rows have lines all the same.
ErrorsNameLines::ErrorsNameLines(Oid target, NumberedInput* input)
    : table_name_(get_rel_name(target)), input_(input), callback_{error_context_stack, nullptr, this} {
    callback_.callback = [](void* argument) {
        const auto* self = static_cast<const ErrorsNameLines*>(argument);
        if (blamed_line != 0) {
            errcontext("COPY %s, line " UINT64_FORMAT, self->table_name_, blamed_line);
        } else if (self->input_ != nullptr) {
            self->input_->describe_error();
        }
    };
    blame_line(0);
    error_context_stack = &callback_;
}

}  // namespace braid::write
