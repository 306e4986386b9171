#pragma once

#include "braid/policy/plain_line.hpp"
#include "braid/write/copy/quick_input.hpp"

namespace braid::write {

// Takes plain lines straight from the buffer of the server's parser, which has already checked and converted their
// encoding. It leaves the parser as if that had read the line itself, so the two can take turns at any line, and an
// error has the same context.
class PlainRows {
public:
    // Null if an option changes what a field means.
    static PlainRows* for_parser(CopyFromState parser);
    explicit PlainRows(CopyFromState parser);

    // Like NextCopyFrom(), but false means that the next line is for the parser, and nothing was consumed.
    bool next(ExprContext* context, Datum* values, bool* nulls);

private:
    struct Column {
        int index;
        QuickReader quick_reader;
        FmgrInfo input_function;  // the parser's own may try the quick reader again
    };

    Datum call_input_function(Column* column, policy::PlainLineSplitter::Field field);

    CopyFromState parser_;
    policy::PlainLineSplitter splitter_;
    std::span<Column> columns_;
    std::span<policy::PlainLineSplitter::Field> fields_;
};

}  // namespace braid::write
