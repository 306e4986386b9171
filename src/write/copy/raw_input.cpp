// This follows CopyGetData(), which is private to the server.

#include "braid/write/copy/raw_input.hpp"

#include "braid/pg/copy_compat.hpp"
#include "braid/pg/unsafe/copy_parser.hpp"

namespace braid::write {
namespace {

constexpr int kReadBytes = 64 * 1024;
constexpr long kIdleIntervalMs = 100;

[[noreturn]] void raise_lost_client() {
    ereport(ERROR, errcode(ERRCODE_CONNECTION_FAILURE),
            errmsg("unexpected EOF on client connection with an open transaction"));
    pg_unreachable();
}

}  // namespace

// The parser has read the header of a binary input, and may hold bytes beyond it.
RawInput::RawInput(CopyFromState parser)
    : parser_(parser),
      from_client_(parser->copy_src == COPY_FRONTEND),
      has_ended_(parser->raw_reached_eof),
      total_bytes_(parser->bytes_processed) {
    initStringInfo(&buffer_);
    const std::string_view unused = pg::redirect_parser(parser, read_for_parser);
    appendBinaryStringInfo(&buffer_, unused.data(), static_cast<int>(unused.size()));
}

bool RawInput::buffer_at_least(size_t bytes) {
    while (buffered().size() < bytes && !has_ended_) {
        read_more();
    }
    return buffered().size() >= bytes;
}

bool RawInput::await_bytes() {
    const bool has_bytes = buffer_at_least(1);
    if (!has_bytes && client_failure_ != nullptr) {
        ereport(ERROR, errcode(ERRCODE_QUERY_CANCELED), errmsg("COPY from stdin failed: %s", client_failure_));
    }
    return has_bytes;
}

int RawInput::read(void* destination, int most) {
    if (is_past_marker_ || !await_bytes()) {
        return 0;
    }
    std::string_view piece = buffered().substr(0, most);
    if (pg::kMarkerMayFollowData && from_client_ && !parser_->opts.binary && !parser_->opts.csv_mode) {
        piece = stop_at_marker(piece);
    }
    consume(piece.copy(static_cast<char*>(destination), piece.size()));
    return static_cast<int>(piece.size());
}

// An end marker behind a row's data ends a client's input, but a parser with any other source reads on. So it gets
// nothing beyond a possible marker at first. If that is a real one, it asks for more with the marker still unconsumed.
std::string_view RawInput::stop_at_marker(std::string_view piece) {
    constexpr std::string_view kMarker = "\\.";
    if (pg::unparsed_input(parser_).starts_with(kMarker)) {
        const size_t line_end = piece.find_first_of(parser_->eol_type == EOL_CRNL ? "\n" : "\r\n");
        is_past_marker_ = line_end != std::string_view::npos;
        return is_past_marker_ ? piece.substr(0, line_end + 1) : piece;
    }
    if (piece.front() == kMarker.back()) {
        return piece.substr(0, 1);
    }
    return piece.substr(0, std::min(piece.find(kMarker), piece.size()) + kMarker.size());
}

void RawInput::read_more() {
    CHECK_FOR_INTERRUPTS();
    if (buffer_.cursor > 0) {
        buffer_.len -= buffer_.cursor;
        std::memmove(buffer_.data, buffer_.data + buffer_.cursor, buffer_.len);
        buffer_.cursor = 0;
    }
    const int before = buffer_.len;
    from_client_ ? read_from_client() : read_from_file();
    total_bytes_ += buffer_.len - before;
    pgstat_progress_update_param(PROGRESS_COPY_BYTES_PROCESSED, static_cast<int64>(total_bytes_));
}

void RawInput::read_from_file() {
    enlargeStringInfo(&buffer_, kReadBytes);
    const size_t count = fread(buffer_.data + buffer_.len, 1, kReadBytes, parser_->copy_file);
    if (ferror(parser_->copy_file) != 0) {
        ereport(ERROR, errcode_for_file_access(), errmsg("could not read from COPY file: %m"));
    }
    buffer_.len += static_cast<int>(count);
    has_ended_ = count == 0;
}

// Returns the next message's type, with the message begun and cancels held off. Between messages the leader stays
// awake for its workers, who need locks from it and send it their errors.
int RawInput::await_message() {
    for (;;) {
        HOLD_CANCEL_INTERRUPTS();
        pq_startmsgread();
        if (idle_.first == nullptr) {
            return pq_getbyte();
        }
        unsigned char type = 0;
        if (const int got = pq_getbyte_if_available(&type); got != 0) {
            return got == EOF ? EOF : type;
        }
        pq_endmsgread();
        RESUME_CANCEL_INTERRUPTS();
        CHECK_FOR_INTERRUPTS();
        idle_.first(idle_.second);
        WaitEvent event{};
        ModifyWaitEvent(FeBeWaitSet, pg::kClientSocketPosition, WL_SOCKET_READABLE, nullptr);
        WaitEventSetWait(FeBeWaitSet, kIdleIntervalMs, &event, 1, WAIT_EVENT_CLIENT_READ);
        if ((event.events & WL_POSTMASTER_DEATH) != 0) {
            proc_exit(1);
        }
        ResetLatch(MyLatch);
    }
}

// A piece at a time, because one message can hold the whole input.
void RawInput::read_from_client() {
    StringInfo message = parser_->fe_msgbuf;
    if (message->cursor == message->len) {
        receive_message();
    }
    const int count = std::min(message->len - message->cursor, kReadBytes);
    appendBinaryStringInfo(&buffer_, pq_getmsgbytes(message, count), count);
}

// The protocol lets a client send Flush and Sync among its data, to no effect.
void RawInput::receive_message() {
    constexpr char kData = 'd';
    constexpr char kDone = 'c';
    constexpr char kFail = 'f';
    constexpr std::string_view kExpected = "dcfHS";

    const int type = await_message();
    if (type == EOF) {
        raise_lost_client();
    }
    if (kExpected.find(static_cast<char>(type)) == std::string_view::npos) {
        ereport(ERROR, errcode(ERRCODE_PROTOCOL_VIOLATION),
                errmsg("unexpected message type 0x%02X during COPY from stdin", type));
    }
    StringInfo message = parser_->fe_msgbuf;
    if (pq_getmessage(message, type == kData ? pg::kLongestDataMessage : pg::kLongestControlMessage) != 0) {
        raise_lost_client();
    }
    RESUME_CANCEL_INTERRUPTS();
    if (type == kFail) {
        client_failure_ = MemoryContextStrdup(parser_->copycontext, pq_getmsgstring(message));
    }
    if (type != kData) {
        resetStringInfo(message);
    }
    has_ended_ = type == kDone || type == kFail;
}

void RawInput::finish() {
    idle_ = {};
    while (from_client_ && await_bytes()) {
        consume(buffered().size());
    }
    // A program may die of a closed pipe only if its output was not read to the end.
    parser_->raw_reached_eof = has_ended_;
}

}  // namespace braid::write
