#include "braid/write/run/change_rounds.hpp"

#include "braid/pg/memory.hpp"
#include "braid/pg/nodes.hpp"
#include "braid/settings.hpp"
#include "braid/write/plan/target_survey.hpp"
#include "braid/write/run/leaders_indexes.hpp"

namespace braid::write {
namespace {

// An attempt costs a few milliseconds, which this much work repays. A row that is only deleted counts for less.
constexpr size_t kLeastRows = 4096;
constexpr size_t kLeastDeletedRows = 24 * 1024;
constexpr size_t kLeastWeight = 2 * 1024 * 1024;

}  // namespace

ChangeRounds::ChangeRounds(Admission* admission, ModifyTableState* statement, PlanState* source,
                           TupleTableSlot* first_row, WriteReport* report)
    : attempts_(admission, statement, report),
      plan_(admission->plan),
      leaves_(admission->leaves),
      statement_(statement),
      estate_(statement->ps.state),
      source_(source),
      first_row_(first_row),
      recipe_(ChangeRecipe::from_text(admission->change)),
      target_lanes_(plan_, leaves_, recipe_),
      inserts_(statement, plan_, leaves_, nullptr, nullptr),
      changes_(statement, plan_, leaves_, &inserts_),
      destinations_(pg::make_array<Destination>(leaves_.size())),
      rows_(plan_.memory.kept_bytes, SharedParts::round_rows(plan_)),
      source_slot_(ExecInitExtraTupleSlot(estate_, ExecGetResultType(source), &TTSOpsHeapTuple)),
      target_slot_(ExecInitExtraTupleSlot(estate_, RelationGetDescr(statement->rootResultRelInfo->ri_RelationDesc),
                                          &TTSOpsHeapTuple)) {
    Assert(plan_.source == SourceKind::Stock);
}

NextRow ChangeRounds::next() {
    for (;;) {
        if (const std::optional<NextRow> row = replay()) {
            return *row;
        }
        if (is_stocks_ || source_ended_) {
            TupleTableSlot* row = source_ended_ ? nullptr : source_.next();
            if (!TupIsNull(row)) {
                return {NextRow::Kind::ForStock, row};
            }
            inserts_.finish(true);
            return {};
        }
        fill();
        is_stocks_ = !is_worth_an_attempt() ||
                     !attempts_.run([this](Leader* leader, WriteReport* report) { return write(leader, report); });
        unreplayed_ = rows_.first();
    }
}

void ChangeRounds::fill() {
    while (!rows_.is_full()) {
        pg::reset_if_used(GetPerTupleMemoryContext(estate_));
        TupleTableSlot* row = first_row_ != nullptr ? std::exchange(first_row_, nullptr) : source_.next();
        if (TupIsNull(row)) {
            source_ended_ = true;
            return;
        }
        choose_lane(rows_.add(row), row);
    }
}

void ChangeRounds::choose_lane(KeptRows::Row* kept, TupleTableSlot* row) {
    if (plan_.applier == ApplierKind::Conflicts) {
        choose_destination(kept, row, row);
    } else if (const std::optional<LaneId> lane = target_lanes_.lane_of(row); lane == Router::kNoLane) {
        kept->changed.change = Change::ForStock;
    } else if (lane) {
        kept->lane = *lane;
        kept->for_writers = recipe_.matched != NIL || recipe_.only_in_target != NIL ? kept->source : nullptr;
    } else if (TupleTableSlot* new_row =
                   row_to_insert(pg::actions_for_source_rows(statement_), statement_->ps.ps_ExprContext, row)) {
        choose_destination(kept, row, new_row);
    }
}

void ChangeRounds::choose_destination(KeptRows::Row* kept, TupleTableSlot* source_row, TupleTableSlot* new_row) {
    ResultRelInfo* info = inserts_.route(new_row);
    const LaneId leaf = Router::lane_of(leaves_, RelationGetRelid(info->ri_RelationDesc));
    if (leaf != Router::kNoLane && destinations_[leaf].info == nullptr) {
        // Routing has locked the leaf, so it stays as it is now.
        LeafFacts facts = leaves_[leaf];
        facts.access = plan_.access_to(facts);
        const bool is_fit =
            !facts.is_foreign &&
            TargetSurvey::confirm(facts, plan_, info == statement_->rootResultRelInfo, attempts_.admission().code);
        const bool has_keys = is_fit && plan_.applier == ApplierKind::Conflicts;
        destinations_[leaf] = {info, has_keys ? pg::make<ConflictKeys>(info, estate_) : nullptr, is_fit};
    }
    if (leaf == Router::kNoLane || !destinations_[leaf].is_fit) {
        inserts_.note_unsurveyed_leaf();
        kept->changed.change = Change::ForStock;
        return;
    }

    TupleTableSlot* prepared = inserts_.before(leaf, new_row);
    if (prepared != nullptr) {
        kept->for_writers = prepared == source_row ? kept->source : rows_.keep(prepared);
        ConflictKeys* keys = destinations_[leaf].keys;
        kept->lane = keys != nullptr && info->ri_NumIndices > 0
                         ? plan_.lane_for(leaves_, leaf, keys->number_of(prepared))
                         : leaf;
    }
}

// Rows whose steps have begun, such as drawing a default from a sequence, would have those taken twice on stock.
bool ChangeRounds::is_worth_an_attempt() const {
    const bool has_begun = plan_.work.prepares_rows || (recipe_.operation == CMD_MERGE && plan_.events.inserts);
    return rows_.count() > 0 && (settings::force || has_begun || !source_ended_ || rows_.weight() >= kLeastWeight ||
                                 rows_.count() >= (plan_.events.stores_rows() ? kLeastRows : kLeastDeletedRows));
}

uint64 ChangeRounds::write(Leader* leader, WriteReport* report) {
    const SharedParts& shared = leader->shared();
    std::ranges::fill(shared.outcomes.first(rows_.count()), RowOutcome{});
    std::ranges::fill(shared.change_outcomes.first(rows_.count()), ChangeOutcome{});
    leader->begin(estate_, &source_, report);
    if (!source_ended_ || rows_.count() >= kLeastDeletedRows) {
        leader->expect_many_rows();
    }
    leader->start_round();
    uint32 place = 0;
    for (const KeptRows::Row* row = rows_.first(); row != nullptr; row = row->next, ++place) {
        if (row->for_writers == nullptr) {
            continue;
        }
        leader->locks().request(leaf_of(row), LeafLockRequests::kHeap);
        TupleTableSlot* slot = row->for_writers == row->source ? source_slot_ : target_slot_;
        if (leader->producer().add(row->lane, rows_.put_in_slot(row->for_writers, slot), place)) {
            leader->add_workers_if_behind();
        }
    }
    leader->finish_round();

    uint64 for_stock = 0;
    place = 0;
    for (KeptRows::Row* row = rows_.first(); row != nullptr; row = row->next, ++place) {
        if (row->for_writers != nullptr) {
            row->stored = shared.outcomes[place];
            row->changed = shared.change_outcomes[place];
        }
        for_stock += row->changed.change == Change::ForStock ? 1 : 0;
    }
    if (plan_.work.after_rows) {
        add_leaders_entries(*leader);
    }
    leader->finish();
    report->peak_buffered_bytes += rows_.bytes();
    return rows_.count() - for_stock;
}

void ChangeRounds::add_leaders_entries(const Leader& leader) {
    LeadersIndexes indexes(&leader.locks(), leaves_.size(), estate_);
    const std::span<TupleTableSlot*> slots = pg::make_array<TupleTableSlot*>(leaves_.size());
    const std::span<Relation> tables = pg::make_array<Relation>(leaves_.size());
    for (KeptRows::Row* row = rows_.first(); row != nullptr; row = row->next) {
        const LaneId leaf = row->changed.change == Change::Moved ? row->changed.moved_to : leaf_of(row);
        if (!ItemPointerIsValid(&row->stored.place) || !OidIsValid(leader.locks().upkeep_of(leaf).by_leader.front())) {
            continue;
        }
        CHECK_FOR_INTERRUPTS();
        if (tables[leaf] == nullptr) {
            tables[leaf] = table_open(leaves_[leaf].oid, NoLock);
            slots[leaf] = table_slot_create(tables[leaf], nullptr);
        }
        table_tuple_fetch_row_version(tables[leaf], &row->stored.place, SnapshotAny, slots[leaf]);
        indexes.add_entries(leaf, tables[leaf], slots[leaf],
                            row->changed.change == Change::Updated ? row->changed.entries : pg::NewEntries::All);
        ResetPerTupleExprContext(estate_);
    }
    indexes.close();
    for (size_t leaf = 0; leaf < tables.size(); ++leaf) {
        if (tables[leaf] != nullptr) {
            ExecDropSingleTupleTableSlot(slots[leaf]);
            table_close(tables[leaf], NoLock);
        }
    }
}

// Returns nothing once the round is done.
std::optional<NextRow> ChangeRounds::replay() {
    while (unreplayed_ != nullptr) {
        const KeptRows::Row* row = std::exchange(unreplayed_, unreplayed_->next);
        if (is_stocks_ || row->changed.change == Change::ForStock) {
            return NextRow{NextRow::Kind::ForStock, rows_.put_in_slot(row->source, source_slot_)};
        }
        if (!plan_.work.after_rows || row->for_writers == nullptr) {
            continue;
        }
        CHECK_FOR_INTERRUPTS();
        pg::reset_if_used(GetPerTupleMemoryContext(estate_));
        const LaneId leaf = leaf_of(row);
        if (TupleTableSlot* returned =
                changes_.after(leaf, plan_.applier == ApplierKind::Conflicts ? destinations_[leaf].info : nullptr,
                               rows_.put_in_slot(row->source, source_slot_), row->stored, row->changed)) {
            return NextRow{NextRow::Kind::Returning, returned};
        }
    }
    if (rows_.count() > 0) {
        inserts_.end_round();
        rows_.clear();
    }
    return std::nullopt;
}

}  // namespace braid::write
