// The leader alternates between cutting chunks and parsing one, and workers only parse. Whoever has to wait, for a
// chunk or for room in the ring, does so through its Writer, which meanwhile writes queued rows and serves locks.

#include "braid/write/copy/chunk_feed.hpp"

#include "braid/pg/copy_compat.hpp"
#include "braid/write/copy/input_format.hpp"

namespace braid::write {

void show_progress(const RowCounts& counts) {
    pgstat_progress_update_param(PROGRESS_COPY_TUPLES_PROCESSED, static_cast<int64>(counts.returned));
    pgstat_progress_update_param(PROGRESS_COPY_TUPLES_EXCLUDED, static_cast<int64>(counts.excluded));
    pg::show_skipped_rows(counts.skipped);
}

ChunkFeed::ChunkFeed(ChunkRing* ring, Writer* writer, RawInput* input, const CopyFromStateData* parser,
                     RowNumbers* numbers)
    : ring_(ring),
      writer_(writer),
      input_(input),
      numbers_(numbers),
      has_header_(parser->opts.header_line != COPY_HEADER_FALSE),
      splitter_(record_format_of(parser)) {
    Assert(ring != nullptr && (input == nullptr) == IsParallelWorker());
    if (input != nullptr) {
        input->while_waiting(
            [](void* argument) {
                auto* feed = static_cast<ChunkFeed*>(argument);
                feed->writer_->locks().serve();
                show_progress(feed->ring_->state().counts);
            },
            this);
    }
}

std::optional<Chunk> ChunkFeed::next() {
    reading_ = Own::Nothing;
    const std::optional<Chunk> chunk = input_ != nullptr ? next_in_leader() : next_in_worker();
    if (chunk && reading_ == Own::Nothing) {
        unread_ = ring_->records_of(*chunk);
        if (numbers_ != nullptr) {
            numbers_->begin_chunk(ring_->numbers_of(*chunk));
        }
    }
    return chunk;
}

std::optional<Chunk> ChunkFeed::next_in_worker() {
    for (;;) {
        const bool has_ended = ring_->state().has_ended;
        if (const std::optional<Chunk> chunk = ring_->claim(); chunk || has_ended) {
            return chunk;
        }
        writer_->wait_until([&] {
            const ChunkRing::State state = ring_->state();
            return state.has_unclaimed() || state.has_ended;
        });
    }
}

std::optional<Chunk> ChunkFeed::next_in_leader() {
    const bool abstains = writer_->abstains();
    const auto can_go_on = [&](const ChunkRing::State& state) {
        return state.has_room && (waiting_ == Own::Nothing || !state.has_unclaimed());
    };
    for (;;) {
        fill_ring();
        if (const std::optional<Chunk> chunk = abstains ? std::nullopt : ring_->claim()) {
            return chunk;
        }
        if (waiting_ == Own::Nothing && all_is_cut_) {
            ring_->end_input();
            writer_->wake_all();
            return std::nullopt;
        }
        if (waiting_ != Own::Nothing && can_go_on(ring_->state())) {
            return take_own();
        }
        writer_->wait_until([&] { return can_go_on(ring_->state()); });
    }
}

void ChunkFeed::fill_ring() {
    while (waiting_ == Own::Nothing && !all_is_cut_ && ring_->state().has_room) {
        cut_chunk();
        writer_->locks().serve();
    }
    show_progress(ring_->state().counts);
}

// Publishes the records that fit a slot. Or else it leaves the next one, or the rest, for the leader itself.
void ChunkFeed::cut_chunk() {
    Assert(input_ != nullptr && waiting_ == Own::Nothing && !all_is_cut_);
    // Each byte may turn out to be a record, and need a number.
    const size_t growth = numbers_ != nullptr ? 1 + sizeof(Datum) : 1;
    size_t window = 0;
    bool has_more = true;
    const auto wants_more = [&] {
        return splitter_.bytes() == 0 || (numbers_ != nullptr && window < ring_->chunk_bytes() &&
                                          bytes_to_publish() < ring_->chunk_bytes() / 4 * 3);
    };
    while (wants_more() && !splitter_.has_stopped() && has_more) {
        scanned_ = window = std::max(scanned_, window + (ring_->chunk_bytes() - bytes_to_publish()) / growth);
        has_more = input_->buffer_at_least(window);
        splitter_.scan(input_->buffered().substr(0, window));
    }

    if (splitter_.bytes() == 0) {
        waiting_ = Own::AllTheRest;
    } else if (bytes_to_publish() > ring_->chunk_bytes()) {
        waiting_ = Own::LongRecord;
    } else {
        publish();
        writer_->wake_all();
        advance();
    }
}

size_t ChunkFeed::bytes_to_publish() const {
    return splitter_.bytes() + (numbers_ != nullptr ? splitter_.records() * sizeof(Datum) : 0);
}

void ChunkFeed::publish() {
    size_t rows = 0;
    if (numbers_ != nullptr) {
        const size_t headers = has_header_ && lines_cut_ == 0 ? 1 : 0;
        rows = splitter_.records() - headers;
        numbers_->draw(ring_->room_for_numbers(rows), lines_cut_ + headers + 1);
    }
    ring_->publish(input_->buffered().substr(0, splitter_.bytes()), lines_cut_, line_end_so_far(), rows);
}

void ChunkFeed::advance() {
    input_->consume(splitter_.bytes());
    scanned_ -= splitter_.bytes();
    lines_cut_ += splitter_.lines();
    splitter_.cut();
}

// The parser of the first chunk finds that out for itself, and counts lines differently until it has.
policy::LineEnd ChunkFeed::line_end_so_far() const {
    return lines_cut_ == 0 ? policy::LineEnd::Unknown : splitter_.line_end();
}

// Consumed bytes stay in the input's buffer until it reads more, which is not before this chunk is finished.
Chunk ChunkFeed::take_own() {
    Assert(waiting_ != Own::Nothing);
    const Chunk chunk = ring_->reserve_turn(lines_cut_, line_end_so_far());
    reading_ = std::exchange(waiting_, Own::Nothing);
    all_is_cut_ = reading_ == Own::AllTheRest;
    unread_ = input_->buffered().substr(0, splitter_.bytes());
    advance();
    return chunk;
}

int ChunkFeed::read(void* destination, int most) {
    if (reading_ == Own::AllTheRest) {
        return input_->read(destination, most);
    }
    const size_t count = unread_.copy(static_cast<char*>(destination), most);
    unread_.remove_prefix(count);
    return static_cast<int>(count);
}

void ChunkFeed::finish(const Chunk& chunk, const RowCounts& counts) {
    if (numbers_ != nullptr) {
        numbers_->end_chunk();
    }
    ring_->finish(chunk, counts);
    writer_->wake_all();
}

// All of them have been claimed, since chunks are claimed in order.
void ChunkFeed::wait_for_chunks_before(const Chunk& chunk) {
    writer_->wait_until([&] { return ring_->state().parsed >= chunk.number; });
}

}  // namespace braid::write
