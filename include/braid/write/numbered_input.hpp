#pragma once

#include "braid/pg/server.hpp"

namespace braid::write {

class Writer;

// A source whose rows come from numbered lines, which an error should name.
class NumberedInput {
public:
    // The line of the row that the source returned last.
    [[nodiscard]] virtual uint64 line() const = 0;
    // Adds a context line to an error about the line being read, or the row made from it.
    virtual void describe_error() = 0;

    // For a partial source: it does its waiting through the writer, which meanwhile writes other rows.
    virtual void use_writer(Writer* writer) = 0;
    // After an error while reading or routing a row: returns once no earlier line can fail any more.
    virtual void wait_for_earlier_lines() = 0;
    // Whether describe_error() was called for the last error. It is not, for one that a worker raised.
    [[nodiscard]] virtual bool raised_last_error() const = 0;

    // Null for any other kind of source.
    static NumberedInput* of(PlanState* source);
    using Finder = NumberedInput* (*)(PlanState*);
    static void set_finder(Finder finder);

protected:
    ~NumberedInput() = default;
};

// While this is not 0, the process is working on a row of that line rather than on the one that it read last.
inline uint64 blamed_line = 0;
inline void blame_line(uint64 line) { blamed_line = line; }

// From construction to end(), an error's context names the line that it is about. An error ends it too.
class ErrorsNameLines {
public:
    ErrorsNameLines(Oid target, NumberedInput* input);
    ErrorsNameLines(const ErrorsNameLines&) = delete;
    void end() const { error_context_stack = callback_.previous; }

private:
    const char* table_name_;
    NumberedInput* input_;
    ErrorContextCallback callback_;
};

}  // namespace braid::write
