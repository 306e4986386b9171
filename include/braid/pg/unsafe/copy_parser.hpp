#pragma once

// Changes to the buffers of the server's COPY parser, whose struct is in an internal header. They follow
// CopyLoadRawBuf(), CopyLoadInputBuf() and CopyReadLine().

#include "braid/pg/server.hpp"

namespace braid::pg {

// Makes the parser read through `callback` from here on, and returns the bytes that it has read and not yet used. They
// stay valid until it reads again.
inline std::string_view redirect_parser(CopyFromState parser, copy_data_source_cb callback) {
    const std::string_view unused(parser->raw_buf + parser->raw_buf_index, RAW_BUF_BYTES(parser));
    parser->bytes_processed -= unused.size();  // it will count them again
    parser->raw_buf_index = parser->raw_buf_len = 0;
    parser->raw_reached_eof = false;
    parser->copy_src = COPY_CALLBACK;
    parser->data_source_cb = callback;
    return unused;
}

// Puts a parser that has met the end of its input back to before that end, at the start of a line. At line 0 it also
// reads the header.
inline void restart_parser(CopyFromState parser, uint64 lines_before, EolType line_end) {
    parser->raw_buf_index = parser->raw_buf_len = 0;
    parser->input_buf_index = parser->input_buf_len = 0;
    parser->raw_reached_eof = parser->input_reached_eof = false;
    parser->cur_lineno = lines_before;
    parser->eol_type = line_end;
}

// What the parser has checked and converted to the database's encoding, but not yet split into lines.
inline std::string_view unparsed_input(const CopyFromStateData* parser) {
    return {parser->input_buf + parser->input_buf_index, static_cast<size_t>(INPUT_BUF_BYTES(parser))};
}

// Leaves the parser as CopyReadLine() would after a line of `bytes` bytes, line end included.
inline void consume_line(CopyFromState parser, std::string_view text, size_t bytes) {
    Assert(bytes <= unparsed_input(parser).size());
    parser->input_buf_index += static_cast<int>(bytes);
    ++parser->cur_lineno;
    resetStringInfo(&parser->line_buf);
    appendBinaryStringInfo(&parser->line_buf, text.data(), static_cast<int>(text.size()));
    parser->line_buf_valid = true;
}

}  // namespace braid::pg
