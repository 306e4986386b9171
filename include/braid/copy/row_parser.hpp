#pragma once

#include "braid/copy/chunk_feed.hpp"
#include "braid/copy/constraint_probe.hpp"
#include "braid/copy/plain_rows.hpp"
#include "braid/write/numbered_input.hpp"

namespace braid::copy {

// The rows that one process makes of a COPY's input: plain lines by PlainRows, and the rest by the server's parser.
class RowParser final : public write::NumberedInput {
public:
    // `input` is null in a worker.
    RowParser(CopyFromState parser, RawInput* input, List* filter, bool may_probe, PlanState* node);

    TupleTableSlot* next();
    void use_ring(ChunkRing* ring) { ring_ = ring; }
    // Of the whole input, once every process has finished.
    RowCounts leave_ring();

    [[nodiscard]] uint64 line() const override { return parser_->cur_lineno; }
    void describe_error() override;
    void use_writer(write::Writer* writer) override;
    void wait_for_earlier_lines() override;
    [[nodiscard]] bool raised_last_error() const override { return described_sqlstate_ == geterrcode(); }

    // For the parser.
    int read(void* destination, int most);

private:
    bool parse_row();
    bool read_values();
    bool start_next_chunk();

    CopyFromState parser_;
    PlainRows* plain_rows_;
    RawInput* input_;
    ExprContext* context_;
    ExprState* filter_;
    ConstraintProbe* probe_;
    TupleTableSlot* row_;
    ChunkRing* ring_ = nullptr;
    ChunkFeed* feed_ = nullptr;
    std::optional<Chunk> chunk_;
    RowCounts counts_{};  // of the present chunk, if there are chunks
    bool has_line_ = false;
    int described_sqlstate_ = 0;
};

}  // namespace braid::copy
