#pragma once

#include "braid/pg/server.hpp"

namespace braid::write {

// The bytes of a COPY's file, program or client, in the leader. It takes the source over from the server's parser,
// which from then on reads through a callback.
class RawInput {
public:
    explicit RawInput(CopyFromState parser);

    // Reads until `bytes` are buffered. Returns false if the input ends first.
    bool buffer_at_least(size_t bytes);
    [[nodiscard]] std::string_view buffered() const {
        return {buffer_.data + buffer_.cursor, static_cast<size_t>(buffer_.len - buffer_.cursor)};
    }
    void consume(size_t bytes) { buffer_.cursor += static_cast<int>(bytes); }

    // For the parser: consumes and copies some bytes, or none at the end.
    int read(void* destination, int most);
    [[nodiscard]] uint64 total_bytes() const { return total_bytes_; }

    // While the client is silent, this runs whenever the latch is set, and ten times a second.
    void while_waiting(void (*work)(void*), void* argument) { idle_ = {work, argument}; }

    // Reads a client's data to its end, and leaves the parser ready for EndCopyFrom().
    void finish();

private:
    // Returns false at the end of the input. Only there does it raise that the client gave up.
    bool await_bytes();
    std::string_view stop_at_marker(std::string_view piece);
    void read_more();
    void read_from_file();
    void read_from_client();
    void receive_message();
    int await_message();

    CopyFromState parser_;
    bool from_client_;
    bool has_ended_;
    bool is_past_marker_ = false;
    StringInfoData buffer_{};
    uint64 total_bytes_;
    const char* client_failure_ = nullptr;
    std::pair<void (*)(void*), void*> idle_{};
};

// Where the parser's callback reads. The callback takes no argument, so this is set around each use of a parser.
struct ByteSource {
    int (*read)(void* source, void* destination, int most);
    void* source;

    template <typename Source>
    static ByteSource of(Source* source) {
        return {
            [](void* self, void* destination, int most) { return static_cast<Source*>(self)->read(destination, most); },
            source};
    }
};

inline ByteSource parser_source{};

inline int read_for_parser(void* destination, int /*least*/, int most) {
    return parser_source.read(parser_source.source, destination, most);
}

}  // namespace braid::write
