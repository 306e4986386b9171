#include "braid/exchange/exchange_node.hpp"

#include "braid/pg/nodes.hpp"
#include "braid/settings.hpp"

namespace braid::exchange {
namespace {

constexpr size_t kSampleRows = 64 * 1024;
constexpr size_t kForcedSampleRows = 64;
constexpr size_t kSampleBits = 8 * kSampleRows;
constexpr size_t kLongRun = 16;
constexpr int kSerialBits = 48;

// For integers this follows hashint4() and hashint8(), whose call would cost more than they do.
uint32 hash_value(ExchangeNode::Key* key, Datum value) {
    if (key->hash.fn_oid == F_HASHINT4) {
        return hash_bytes_uint32(DatumGetInt32(value));
    }
    if (key->hash.fn_oid == F_HASHINT8) {
        const int64 number = DatumGetInt64(value);
        const auto high = static_cast<uint32>(number >> 32);
        return hash_bytes_uint32(static_cast<uint32>(number) ^ (number >= 0 ? high : ~high));
    }
    return DatumGetUInt32(FunctionCall1Coll(&key->hash, key->collation, value));
}

}  // namespace

void ExchangeNode::begin(EState* estate, int flags) {
    const auto* plan = castNode(CustomScan, scan.ss.ps.plan);
    outerPlanState(this) = ExecInitNode(outerPlan(plan), estate, flags);
    row = ExecInitExtraTupleSlot(estate, ExecGetResultType(source()), &TTSOpsVirtual);
    scan.ss.ps.resultops = &TTSOpsVirtual;
    distinct = has(kDropsDuplicates) ? pg::make<DistinctRows>() : nullptr;
    packer = buffer::RowPacker(row->tts_tupleDescriptor, distinct != nullptr);
    scan.ss.ps.scanopsfixed = false;  // the keys are read from the source's slots
    initStringInfo(&scratch);

    null_matches_nothing = has(kNullMatchesNothing);
    keys = pg::make_array<Key>(list_length(plan->custom_exprs));
    for (int i = 0; i < list_length(plan->custom_exprs); ++i) {
        auto* value = static_cast<Expr*>(list_nth(plan->custom_exprs, i));
        keys[i].value = ExecInitExpr(value, &scan.ss.ps);
        keys[i].column = IsA(value, Var) ? castNode(Var, value)->varattno : InvalidAttrNumber;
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
        const Datum value =
            key.column > 0 ? slot_getattr(input, key.column, &is_null) : ExecEvalExpr(key.value, context, &is_null);
        if (is_null && null_matches_nothing) {
            return std::nullopt;
        }
        hash = hash_combine(hash, is_null ? 0 : hash_value(&key, value));
    }
    return hash;
}

uint32 ExchangeNode::bucket_for(TupleTableSlot* input) {
    const std::optional<uint32> hash = hash_of(input);
    return hash ? policy::bucket_of(*hash, table.buckets) : next_for_null++ % table.buckets;
}

TupleTableSlot* ExchangeNode::next_input() {
    if (!sampled.empty()) {
        const char* packed = sampled.data();
        sampled = sampled.subspan(buffer::RowPacker::size_of(packed));
        return packer.unpack(packed, row);
    }
    TupleTableSlot* input = source_has_ended ? nullptr : ExecProcNode(source());
    source_has_begun = true;
    source_has_ended = TupIsNull(input);
    return source_has_ended ? nullptr : input;
}

TupleTableSlot* ExchangeNode::pass_on() {
    TupleTableSlot* input = next_input();
    if (input == nullptr || input == row) {
        return input;
    }
    slot_getallattrs(input);
    const int columns = ExecClearTuple(row)->tts_tupleDescriptor->natts;
    std::copy_n(input->tts_values, columns, row->tts_values);
    std::copy_n(input->tts_isnull, columns, row->tts_isnull);
    return ExecStoreVirtualTuple(row);
}

// The keys are counted by their hashes in a bitmap, which misses a few. Rows that merely lie beside others of their key
// keep bringing new ones, and would overflow the hash table of an aggregate before the exchange.
bool ExchangeNode::sample() {
    Assert(sampled.empty());
    MemoryContext per_row = scan.ss.ps.ps_ExprContext->ecxt_per_tuple_memory;
    MemoryContext memory = CurrentMemoryContext;
    const std::span<uint64> seen = pg::make_array<uint64>(kSampleBits / 64);
    StringInfoData rows;
    initStringInfo(&rows);
    size_t count = 0;
    size_t keys_seen = 0;
    std::array<size_t, std::bit_width(kSampleRows) + 1> keys_by_doubling{};
    MemoryContextSwitchTo(scan.ss.ps.state->es_query_cxt);
    for (; count < (settings::force ? kForcedSampleRows : kSampleRows) && std::cmp_less(rows.len, buffer_bytes() / 2);
         ++count) {
        TupleTableSlot* input = next_input();
        if (input == nullptr) {
            break;
        }
        pg::in_context(per_row, [&] {
            const uint32 bit = murmurhash32(hash_of(input).value_or(0)) % kSampleBits;
            keys_seen += (seen[bit / 64] >> bit % 64 & 1) ^ 1;
            seen[bit / 64] |= uint64{1} << bit % 64;
            keys_by_doubling[std::bit_width(count)] = keys_seen;
            const auto size = static_cast<int>(packer.measure(input));
            enlargeStringInfo(&rows, size);
            packer.store(rows.data + std::exchange(rows.len, rows.len + size));
        });
        pg::reset_if_used(per_row);
    }
    MemoryContextSwitchTo(memory);
    sampled = {rows.data, static_cast<size_t>(rows.len)};
    const size_t doublings = std::max<size_t>(std::bit_width(count), 2) - 1;
    const bool keys_come_again = 2 * keys_by_doubling[doublings] <= 3 * keys_by_doubling[doublings - 1];
    return (keys_come_again ? 2 : kLongRun) * keys_seen <= count;
}

size_t ExchangeNode::spread(int participant) {
    Assert(store != nullptr && participant < table.participants);
    MemoryContext per_row = scan.ss.ps.ps_ExprContext->ecxt_per_tuple_memory;
    MemoryContext memory = AllocSetContextCreate(CurrentMemoryContext, "braid spreader", ALLOCSET_SMALL_SIZES);
    auto* spreader = pg::in_context(
        memory, [&] { return pg::make<Spreader>(store, table, participant, &packer, has(kIgnoresDuplicates)); });
    const bool makes_copies = list_nth(fields(), kCopies) != nullptr;
    int64 serial = int64{participant} << kSerialBits;
    while (TupleTableSlot* input = next_input()) {
        pg::in_context(per_row, [&] {
            if (makes_copies) {
                spread_copies(spreader, input, serial++);
            } else if (spreader->measure(input)) {
                spreader->add(bucket_for(input));
            }
        });
        pg::reset_if_used(per_row);
    }
    const size_t used = spreader->finish();
    MemoryContextDelete(memory);
    return used;
}

// Each copy has NULL in the columns of the others.
void ExchangeNode::spread_copies(Spreader* spreader, TupleTableSlot* input, int64 serial) {
    slot_getallattrs(input);
    const int columns = row->tts_tupleDescriptor->natts;
    const int serial_column = intVal(list_nth(fields(), kSerialColumn));
    for (const List* blank_columns : pg::each<const List*>(static_cast<List*>(list_nth(fields(), kCopies)))) {
        ExecClearTuple(row);
        std::copy_n(input->tts_values, columns, row->tts_values);
        std::copy_n(input->tts_isnull, columns, row->tts_isnull);
        if (serial_column >= 0) {
            row->tts_values[serial_column] = Int64GetDatum(serial);
        }
        for (const int column : pg::each<int>(blank_columns)) {
            row->tts_isnull[column] = true;
        }
        if (spreader->measure(ExecStoreVirtualTuple(row))) {
            spreader->add(bucket_for(row));
        }
    }
}

void ExchangeNode::open_every_bucket() {
    reads_every_bucket = true;
    open({0, 0, 1, 0});
}

void ExchangeNode::forget_run() {
    sampled = {};
    source_has_begun = source_has_ended = is_bypassed = reads_every_bucket = false;
    rescan();
}

void ExchangeNode::open(const policy::BucketJob& next_job) {
    Assert(store != nullptr && next_job.bucket < table.buckets && next_job.part < next_job.parts);
    job = next_job;
    rescan();
}

// Only goes back to the start of the bucket. The BucketLoop has rescanned the source, so a changed parameter that comes
// down through the plan afterwards must not make it start again halfway.
void ExchangeNode::rescan() {
    if (source_has_begun) {
        bms_free(std::exchange(source()->chgParam, nullptr));
    }
    ExecClearTuple(row);
    rewind();
    has_begun_bucket = false;
}

void ExchangeNode::rewind() {
    job.bucket = reads_every_bucket ? 0 : job.bucket;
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
                if (!reads_every_bucket || job.bucket + 1 == table.buckets) {
                    return false;
                }
                ++job.bucket;
                writer = -1;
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
    if (is_bypassed) {
        return pass_on();
    }
    if (unread.empty() && !load_rows()) {
        return ExecClearTuple(row);
    }
    const char* packed = unread.data();
    unread = unread.subspan(buffer::RowPacker::size_of(packed));
    return packer.unpack(packed, row);
}

}  // namespace braid::exchange
