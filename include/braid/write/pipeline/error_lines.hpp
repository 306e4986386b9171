#pragma once

#include "braid/write/pipeline/row_source.hpp"

namespace braid::write {

// While this is not 0, the process is working on a row of that line rather than on the one that it read last.
inline uint64 blamed_line = 0;

inline void blame_line(uint64 line) { blamed_line = line; }

// From construction to end(), an error's context names the line of COPY that it is about. An error ends it too.
class ErrorsNameLines {
public:
    // A worker that only writes has no source, and its rows have lines all the same.
    ErrorsNameLines(Oid target, RowSource* source);
    ErrorsNameLines(const ErrorsNameLines&) = delete;

    void end() const {
        Assert(error_context_stack == &callback_);
        error_context_stack = callback_.previous;
    }

    // The present error context, less an ErrorsNameLines at its top. A worker's error already names its own line.
    static ErrorContextCallback* context_for_workers();

private:
    static void describe(void* self);

    const char* table_name_;
    RowSource* source_;
    ErrorContextCallback callback_;
};

}  // namespace braid::write
