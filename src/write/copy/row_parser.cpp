#include "braid/write/copy/row_parser.hpp"

#include "braid/pg/memory.hpp"
#include "braid/pg/unsafe/copy_parser.hpp"
#include "braid/write/copy/input_format.hpp"
#include "braid/write/pipeline/producer.hpp"

namespace braid::write {
namespace {

constexpr uint64 kRowsBetweenProgress = 64;

// As opposed to a cancel or a failure of the server, after which nothing more should be done.
bool is_fault_of_the_data(int sqlstate) {
    constexpr std::array kOthers{ERRCODE_CONNECTION_EXCEPTION,   ERRCODE_TRANSACTION_ROLLBACK,
                                 ERRCODE_INSUFFICIENT_RESOURCES, ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE,
                                 ERRCODE_OPERATOR_INTERVENTION,  ERRCODE_SYSTEM_ERROR,
                                 ERRCODE_INTERNAL_ERROR};
    return std::ranges::find(kOthers, ERRCODE_TO_CATEGORY(sqlstate)) == kOthers.end();
}

}  // namespace

RowParser::RowParser(CopyFromState parser, RawInput* input, List* filter, bool may_probe, AttrNumber numbered_column,
                     PlanState* node)
    : RowSource(node),
      parser_(parser),
      plain_rows_(PlainRows::for_parser(parser)),
      input_(input),
      context_(node->ps_ExprContext),
      filter_(ExecInitQual(filter, nullptr)),
      probe_(may_probe ? pg::make<ConstraintProbe>(parser->rel, node->state) : nullptr),
      row_(ExecInitExtraTupleSlot(node->state, RelationGetDescr(parser->rel), &TTSOpsVirtual)) {
    use_quick_input(parser);
    for (int i = 0; i < parser->num_defaults; ++i) {
        if (ExprState*& value = pg::default_of_omitted_column(parser, i); parser->defmap[i] == numbered_column - 1) {
            numbers_ = pg::make<RowNumbers>(numbered_column, value, context_);
            value = ExecInitExpr(placeholder_for(value->expr), nullptr);
        }
    }
}

// An error in a line is held back until all earlier lines have been read, so that the first bad line is the one
// reported. It is raised in any case, unless one of those gets in first.
void RowParser::read_share(Producer* producer) {
    // There is a ring only if workers were asked for. Without one, the leader parses the input as it comes.
    Assert(ring_ != nullptr || input_ != nullptr);
    if (ring_ != nullptr) {
        feed_ = pg::make<ChunkFeed>(ring_, producer->writer(), input_, parser_, numbers_);
    }
    MemoryContext memory = CurrentMemoryContext;
    PG_TRY();
    { RowSource::read_share(producer); }
    PG_CATCH();
    {
        if (!chunk_ || described_sqlstate_ != geterrcode() || producer->writer()->is_writing() ||
            !is_fault_of_the_data(geterrcode())) {
            PG_RE_THROW();
        }
        MemoryContextSwitchTo(memory);
        ErrorData* error = CopyErrorData();
        FlushErrorState();
        has_line_ = false;
        feed_->wait_for_chunks_before(*chunk_);
        ReThrowError(error);
    }
    PG_END_TRY();
}

TupleTableSlot* RowParser::parse_next() {
    described_sqlstate_ = 0;
    for (;;) {
        if (feed_ != nullptr && !chunk_ && !start_next_chunk()) {
            return nullptr;
        }
        if (parse_row()) {
            return row_;
        }
        has_line_ = false;
        if (feed_ == nullptr) {
            show_progress(counts_);
            return nullptr;
        }
        feed_->finish(std::exchange(chunk_, std::nullopt).value_or(Chunk{}), std::exchange(counts_, {}));
    }
}

// The parser takes the end of each chunk for the end of a file, and is then put back to before it.
bool RowParser::start_next_chunk() {
    chunk_ = feed_->next();
    if (!chunk_) {
        return false;
    }
    pg::restart_parser(parser_, chunk_->lines_before, eol_type_for(chunk_->line_end));
    return true;
}

bool RowParser::read_values() {
    if (plain_rows_ != nullptr && plain_rows_->next(context_, row_->tts_values, row_->tts_isnull)) {
        return true;
    }
    parser_source = ByteSource::of(this);
    return NextCopyFrom(parser_, context_, row_->tts_values, row_->tts_isnull);
}

// Returns false at the end of the input or chunk.
bool RowParser::parse_row() {
    for (has_line_ = true;;) {
        CHECK_FOR_INTERRUPTS();
        ResetExprContext(context_);
        ExecClearTuple(row_);
        if (!pg::in_context(context_->ecxt_per_tuple_memory, [&] { return read_values(); })) {
            return false;
        }
        if (feed_ == nullptr && parser_->cur_lineno % kRowsBetweenProgress == 0) {
            show_progress(counts_);
        }
        if (pg::drops_parsed_row(parser_)) {
            ++counts_.skipped;
            continue;
        }
        context_->ecxt_scantuple = ExecStoreVirtualTuple(row_);
        row_->tts_tableOid = RelationGetRelid(parser_->rel);
        if (numbers_ != nullptr) {
            numbers_->number(row_);
        }
        if (!ExecQual(filter_, context_)) {
            ++counts_.excluded;
            continue;
        }
        if (probe_ != nullptr) {
            probe_->check(row_, context_);
        }
        ++counts_.returned;
        return true;
    }
}

int RowParser::read(void* destination, int most) {
    const int count = feed_ != nullptr ? feed_->read(destination, most) : input_->read(destination, most);
    if (input_ != nullptr) {
        parser_->bytes_processed = input_->total_bytes() - count;  // it adds the count, and shows that as progress
    }
    return count;
}

void RowParser::describe_error() {
    if (has_line_) {
        described_sqlstate_ = geterrcode();
        CopyFromErrorCallback(parser_);
    }
}

RowCounts RowParser::leave_ring() {
    if (ring_ != nullptr) {
        counts_ = std::exchange(ring_, nullptr)->state().counts;
    }
    return counts_;
}

}  // namespace braid::write
