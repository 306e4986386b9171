#include "braid/copy/raw_input.hpp"

#include "braid/pg/copy_compat.hpp"

namespace braid::copy {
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
      has_ended_(std::exchange(parser->raw_reached_eof, false)),
      total_bytes_(parser->bytes_processed) {
    initStringInfo(&buffer_);
    appendBinaryStringInfo(&buffer_, parser->raw_buf + parser->raw_buf_index, RAW_BUF_BYTES(parser));
    parser->raw_buf_index = parser->raw_buf_len = 0;
    if (from_client_) {
        const StringInfoData* message = parser->fe_msgbuf;
        appendBinaryStringInfo(&buffer_, message->data + message->cursor, message->len - message->cursor);
        total_bytes_ += message->len - message->cursor;
    }
    parser->copy_src = COPY_CALLBACK;
    parser->data_source_cb = read_for_parser;
}

bool RawInput::buffer_at_least(size_t bytes) {
    while (buffered().size() < bytes && !has_ended_) {
        read_more();
    }
    return buffered().size() >= bytes;
}

int RawInput::read(void* destination, int most) {
    if (!buffer_at_least(1) && has_failed()) {
        ereport(ERROR, errcode(ERRCODE_QUERY_CANCELED), errmsg("COPY from stdin failed: %s", client_failure_));
    }
    const size_t count = buffered().copy(static_cast<char*>(destination), most);
    consume(count);
    return static_cast<int>(count);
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

// The protocol lets a client send Flush and Sync among its data, to no effect.
void RawInput::read_from_client() {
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
    if (type == kData) {
        appendBinaryStringInfo(&buffer_, message->data, message->len);
    } else if (type == kFail) {
        client_failure_ = MemoryContextStrdup(parser_->copycontext, pq_getmsgstring(message));
    }
    has_ended_ = type == kDone || type == kFail;
}

void RawInput::finish() {
    idle_ = {};
    for (std::array<char, BLCKSZ> discarded; from_client_ && read(discarded.data(), discarded.size()) > 0;) {
    }
    // A program may die of a closed pipe only if its output was not read to the end.
    parser_->raw_reached_eof = has_ended_;
}

}  // namespace braid::copy
