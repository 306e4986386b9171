#include "braid/write/pipeline/numbered_scan.hpp"

#include "braid/pg/catalog.hpp"
#include "braid/pg/memory.hpp"
#include "braid/pg/nodes.hpp"
#include "braid/settings.hpp"
#include "braid/write/pipeline/producer.hpp"
#include "braid/write/plan/code_uses.hpp"

namespace braid::write {
namespace {

constexpr size_t kForcedChunkRows = 16;

struct Blocks {
    BlockNumber first;
    BlockNumber count;
};

Expr* expression_of(const Plan* plan, AttrNumber column) {
    return list_nth_node(TargetEntry, plan->targetlist, column - 1)->expr;
}

}  // namespace

AttrNumber NumberedScan::numbered_column_of(const PlannedStmt* statement, const Plan* source) {
    if (!IsA(source, SeqScan) || source->qual != NIL || statement->subplans != NIL) {
        return InvalidAttrNumber;
    }
    const Oid table = rt_fetch(reinterpret_cast<const Scan*>(source)->scanrelid, statement->rtable)->relid;
    AttrNumber column = InvalidAttrNumber;
    int draws = 0;
    for (const TargetEntry* entry : pg::each<const TargetEntry*>(source->targetlist)) {
        column = is_next_value(pg::as_node(entry->expr)) ? entry->resno : column;
        draws += pg::has_node(entry->expr, [](Node* node) { return OidIsValid(sequence_of(node)); }) ? 1 : 0;
    }
    return draws == 1 && pg::access_method_of(table) == HEAP_TABLE_AM_OID &&
                   get_rel_persistence(table) != RELPERSISTENCE_TEMP
               ? column
               : InvalidAttrNumber;
}

NumberedScan::NumberedScan(PlanState* plan, AttrNumber column, ChunkRing* ring)
    : RowSource(plan),
      scan_(castNode(SeqScanState, plan)),
      ring_(ring),
      numbers_(column, ExecInitExpr(expression_of(plan->plan, column), nullptr), plan->ps_ExprContext) {
    List* columns = pg::copy_node(plan->plan->targetlist);
    list_nth_node(TargetEntry, columns, column - 1)->expr = placeholder_for(expression_of(plan->plan, column));
    plan->ps_ProjInfo = ExecBuildProjectionInfo(columns, plan->ps_ExprContext, plan->ps_ResultTupleSlot, plan,
                                                scan_->ss.ss_ScanTupleSlot->tts_tupleDescriptor);
}

// The leader's scan stands for all in the statistics and under SERIALIZABLE. The node ends its own.
void NumberedScan::read_share(Producer* producer) {
    Relation table = scan_->ss.ss_currentRelation;
    const Snapshot snapshot = plan()->state->es_snapshot;
    if (!IsParallelWorker()) {
        counting_scan_ = table_beginscan_strat(table, snapshot, 0, nullptr, true, false);
        uncounted_row_ = heap_getnext(counting_scan_, ForwardScanDirection);
    }
    TableScanDesc own = scan_->ss.ss_currentScanDesc = table->rd_tableam->scan_begin(
        table, snapshot, 0, nullptr, nullptr, SO_TYPE_TIDRANGESCAN | SO_ALLOW_STRAT | SO_ALLOW_PAGEMODE);

    while (const std::optional<Chunk> chunk = next_chunk(producer->writer())) {
        Blocks blocks{};
        std::memcpy(&blocks, ring_->records_of(*chunk).data(), sizeof(blocks));
        table_rescan(own, nullptr);
        heap_setscanlimits(own, blocks.first, blocks.count);
        numbers_.begin_chunk(ring_->numbers_of(*chunk));
        for (TupleTableSlot* row = next(); !TupIsNull(row); row = next()) {
            numbers_.number(row);
            producer->add(producer->route(row), row, 0);
        }
        numbers_.end_chunk();
        ring_->finish(*chunk, {});
        producer->writer()->wake_all();
    }
    if (counting_scan_ != nullptr) {
        table_endscan(counting_scan_);
    }
}

std::optional<Chunk> NumberedScan::next_chunk(Writer* writer) {
    const bool cuts = counting_scan_ != nullptr;
    const bool abstains = writer->abstains();
    const auto is_over = [](const ChunkRing::State& state) { return state.has_ended && !state.has_unclaimed(); };
    const auto can_cut = [&](const ChunkRing::State& state) { return cuts && state.has_room && !state.has_ended; };
    for (;;) {
        while (can_cut(ring_->state())) {
            cut_chunk();
            writer->wake_all();
            writer->locks().serve();
        }
        // The leader stays until every chunk is claimed, since a worker that comes after it has gone reads nothing.
        if (const std::optional<Chunk> chunk = abstains ? std::nullopt : ring_->claim();
            chunk || is_over(ring_->state())) {
            return chunk;
        }
        writer->wait_until([&] {
            const ChunkRing::State state = ring_->state();
            return can_cut(state) || is_over(state) || (state.has_unclaimed() && !abstains);
        });
    }
}

void NumberedScan::cut_chunk() {
    if (uncounted_row_ == nullptr) {
        ring_->end_input();
        return;
    }
    const size_t enough = settings::force
                              ? kForcedChunkRows
                              : (ring_->chunk_bytes() - sizeof(Blocks)) / sizeof(Datum) - MaxHeapTuplesPerPage;
    const BlockNumber first = ItemPointerGetBlockNumber(&uncounted_row_->t_self);
    BlockNumber last = first;
    size_t rows = 0;
    for (; uncounted_row_ != nullptr; uncounted_row_ = heap_getnext(counting_scan_, ForwardScanDirection), ++rows) {
        const BlockNumber block = ItemPointerGetBlockNumber(&uncounted_row_->t_self);
        if (block != last && rows >= enough) {
            break;
        }
        last = block;
    }
    numbers_.draw(ring_->room_for_numbers(rows), 0);
    const Blocks blocks{first, last - first + 1};
    ring_->publish({reinterpret_cast<const char*>(&blocks), sizeof(blocks)}, 0, policy::LineEnd::Unknown, rows);
}

}  // namespace braid::write
