#pragma once

#include "braid/write/copy/chunk_feed.hpp"
#include "braid/write/copy/constraint_probe.hpp"
#include "braid/write/copy/plain_rows.hpp"
#include "braid/write/pipeline/row_source.hpp"

namespace braid::write {

// The rows that one process makes of a COPY's input: plain lines by PlainRows, and the rest by the server's parser.
class RowParser final : public RowSource {
public:
    // `input` is null in a worker.
    RowParser(CopyFromState parser, RawInput* input, List* filter, bool may_probe, AttrNumber numbered_column,
              PlanState* node);

    // What the plan node returns.
    TupleTableSlot* parse_next();
    void use_ring(ChunkRing* ring) { ring_ = ring; }
    // Of the whole input, once every process has finished.
    RowCounts leave_ring();

    void read_share(Producer* producer) override;
    [[nodiscard]] bool is_fed_by_leader() const override { return true; }
    [[nodiscard]] uint64 line() const override { return parser_->cur_lineno; }
    void describe_error() override;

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
    RowNumbers* numbers_ = nullptr;
    ChunkRing* ring_ = nullptr;
    ChunkFeed* feed_ = nullptr;
    std::optional<Chunk> chunk_;
    RowCounts counts_{};  // of the present chunk, if there are chunks
    bool has_line_ = false;
    int described_sqlstate_ = 0;  // of the last error about this process's own line
};

}  // namespace braid::write
