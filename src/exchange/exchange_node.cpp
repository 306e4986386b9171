#include "braid/exchange/exchange_node.hpp"

#include "braid/pg/nodes.hpp"

namespace braid::exchange {
namespace {

constexpr uint32 kPieceBytes = 8 * 1024;
constexpr size_t kLeastBufferBytes = 128 * 1024;
constexpr size_t kMostBufferBytes = 32 * 1024 * 1024;

// Collects one participant's rows by bucket, and stores them a piece at a time.
class Spreader {
public:
    Spreader(PieceStore* store, ShareTable table, int participant, buffer::RowPacker* packer)
        : store_(store),
          table_(table),
          participant_(participant),
          block_(static_cast<char*>(palloc(buffer_bytes())), buffer_bytes()),
          buffers_(block_, pg::make_array<buffer::Pending>(table.buckets)),
          packer_(packer) {}

    // The caller resets the current memory context afterwards.
    void add(uint32 bucket, TupleTableSlot* row) {
        const uint32 size = packer_->measure(row);
        if (size > kPieceBytes) {
            auto* alone = new (palloc(sizeof(buffer::Segment) + size)) buffer::Segment{0, size, size};
            packer_->store(alone->rows());
            store(bucket, {alone, alone, size, size, 1});
            return;
        }
        char* memory = nullptr;
        while ((memory = buffers_.append(bucket, size, size)) == nullptr) {
            store_all();
        }
        packer_->store(memory);
        // There are more buffers than the processor follows by itself.
        __builtin_prefetch(memory + size + PG_CACHE_LINE_SIZE / 2, 1);
        if (buffers_[bucket].bytes >= kPieceBytes) {
            store(bucket, buffers_[bucket]);
            buffers_[bucket].clear();
        }
    }

    // Returns the bytes of buffer that it used.
    size_t finish() {
        store_all();
        pfree(block_.data());
        return buffers_.peak_bytes();
    }

private:
    void store(uint32 bucket, const buffer::Pending& rows) {
        BucketShare& share = table_.at(participant_, bucket);
        share = {store_->write(rows, share.last_piece), share.rows + rows.rows, share.bytes + rows.bytes};
    }

    void store_all() {
        for (uint32 bucket = 0; bucket < table_.buckets; ++bucket) {
            if (buffers_[bucket].rows > 0) {
                store(bucket, buffers_[bucket]);
            }
        }
        buffers_.reset();
    }

    PieceStore* store_;
    ShareTable table_;
    int participant_;
    std::span<char> block_;
    buffer::DestinationBuffers buffers_;
    buffer::RowPacker* packer_;
};

}  // namespace

size_t buffer_bytes() { return std::clamp(static_cast<size_t>(work_mem) * 1024, kLeastBufferBytes, kMostBufferBytes); }

void ExchangeNode::begin(EState* estate, int flags) {
    const auto* plan = castNode(CustomScan, scan.ss.ps.plan);
    outerPlanState(this) = ExecInitNode(outerPlan(plan), estate, flags);
    row = ExecInitExtraTupleSlot(estate, ExecGetResultType(source()), &TTSOpsVirtual);
    scan.ss.ps.resultops = &TTSOpsVirtual;
    distinct = boolVal(list_nth(fields(), kDropsDuplicates)) ? pg::make<DistinctRows>() : nullptr;
    packer = buffer::RowPacker(row->tts_tupleDescriptor, distinct != nullptr);
    scan.ss.ps.scanopsfixed = false;  // the keys are read from the source's slots
    initStringInfo(&scratch);

    null_matches_nothing = boolVal(list_nth(fields(), kNullMatchesNothing));
    keys = pg::make_array<Key>(list_length(plan->custom_exprs));
    for (int i = 0; i < list_length(plan->custom_exprs); ++i) {
        keys[i].value = ExecInitExpr(static_cast<Expr*>(list_nth(plan->custom_exprs, i)), &scan.ss.ps);
        keys[i].collation = list_nth_oid(static_cast<List*>(list_nth(fields(), kCollations)), i);
        fmgr_info(list_nth_oid(static_cast<List*>(list_nth(fields(), kHashFunctions)), i), &keys[i].hash);
    }
}

void ExchangeNode::feed(const Sort* sort) {
    if (const int group_columns = intVal(list_nth(fields(), kGroupColumns));
        group_columns > 0 && group_columns < sort->numCols) {
        first = pg::make<FirstRows>(sort, group_columns, &packer,
                                    ExecInitExtraTupleSlot(scan.ss.ps.state, row->tts_tupleDescriptor, &TTSOpsVirtual));
    }
}

std::optional<uint32> ExchangeNode::hash_of(TupleTableSlot* input) {
    ExprContext* context = scan.ss.ps.ps_ExprContext;
    context->ecxt_scantuple = input;
    uint32 hash = 0;
    for (Key& key : keys) {
        bool is_null = false;
        const Datum value = ExecEvalExpr(key.value, context, &is_null);
        if (is_null && null_matches_nothing) {
            return std::nullopt;
        }
        hash = hash_combine(hash, is_null ? 0 : DatumGetUInt32(FunctionCall1Coll(&key.hash, key.collation, value)));
    }
    return hash;
}

uint32 ExchangeNode::bucket_for(TupleTableSlot* input) {
    const std::optional<uint32> hash = hash_of(input);
    return hash ? policy::bucket_of(*hash, table.buckets) : next_for_null++ % table.buckets;
}

size_t ExchangeNode::spread(int participant) {
    Assert(store != nullptr && participant < table.participants);
    MemoryContext per_row = scan.ss.ps.ps_ExprContext->ecxt_per_tuple_memory;
    MemoryContext memory = AllocSetContextCreate(CurrentMemoryContext, "braid spreader", ALLOCSET_SMALL_SIZES);
    auto* spreader = pg::in_context(memory, [&] { return pg::make<Spreader>(store, table, participant, &packer); });
    for (TupleTableSlot* input = ExecProcNode(source()); !TupIsNull(input); input = ExecProcNode(source())) {
        pg::in_context(per_row, [&] { spreader->add(bucket_for(input), input); });
        pg::reset_if_used(per_row);
    }
    const size_t used = spreader->finish();
    MemoryContextDelete(memory);
    return used;
}

void ExchangeNode::open(const policy::BucketJob& next_job) {
    Assert(store != nullptr && next_job.bucket < table.buckets && next_job.part < next_job.parts);
    job = next_job;
    rescan();
}

// Only goes back to the start of the bucket. The BucketLoop rescans the source.
void ExchangeNode::rescan() {
    ExecClearTuple(row);
    rewind();
    has_begun_bucket = false;
}

void ExchangeNode::rewind() {
    writer = -1;
    pieces_seen = 0;
    next_piece = {};
    unread = {};
}

bool ExchangeNode::load_next_piece() {
    for (;;) {
        CHECK_FOR_INTERRUPTS();
        while (next_piece.bytes == 0) {
            if (writer + 1 == table.participants) {
                return false;
            }
            next_piece = table.at(++writer, job.bucket).last_piece;
        }
        if (pieces_seen++ % job.parts == job.part) {
            PieceStore::Piece* piece = store->read(writer, next_piece, &scratch);
            next_piece = piece->previous;
            unread = {piece->rows.rows(), piece->rows.used};
            return true;
        }
        next_piece = store->place_before(writer, next_piece);
    }
}

uint64 ExchangeNode::rows_in_bucket() const {
    uint64 rows = 0;
    for (int participant = 0; participant < table.participants; ++participant) {
        rows += table.at(participant, job.bucket).rows;
    }
    return rows;
}

bool ExchangeNode::load_distinct_rows() {
    if (!std::exchange(has_begun_bucket, true)) {
        distinct->start_bucket(rows_in_bucket());
    }
    while (unread.empty() && distinct->has_more_passes()) {
        rewind();
        distinct->start_pass();
        bool fits = true;
        while (fits && load_next_piece()) {
            fits = distinct->add(unread);
        }
        unread = fits ? distinct->finish_pass() : std::span<char>();
    }
    return !unread.empty();
}

bool ExchangeNode::load_first_rows() {
    if (!std::exchange(has_begun_bucket, true)) {
        first->start_bucket(rows_in_bucket());
    }
    MemoryContext per_row = scan.ss.ps.ps_ExprContext->ecxt_per_tuple_memory;
    while (!first->is_full() && load_next_piece()) {
        if (!first->accepts(unread.size())) {
            return true;
        }
        for (; !unread.empty(); unread = unread.subspan(buffer::RowPacker::size_of(unread.data()))) {
            packer.unpack(unread.data(), row);
            pg::in_context(per_row, [&] { first->add(unread.data(), row, hash_of(row).value_or(0)); });
            pg::reset_if_used(per_row);
        }
    }
    unread = first->take();
    return !unread.empty();
}

bool ExchangeNode::load_rows() {
    if (distinct != nullptr) {
        return load_distinct_rows();
    }
    return first != nullptr ? load_first_rows() : load_next_piece();
}

TupleTableSlot* ExchangeNode::next() {
    if (unread.empty() && !load_rows()) {
        return ExecClearTuple(row);
    }
    const char* packed = unread.data();
    unread = unread.subspan(buffer::RowPacker::size_of(packed));
    return packer.unpack(packed, row);
}

}  // namespace braid::exchange
