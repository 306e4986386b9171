#include "braid/backfill/stored_row.hpp"

#include "braid/pg/backfill_compat.hpp"
#include "braid/pg/catalog.hpp"
#include "braid/pg/nodes.hpp"

namespace braid::backfill {
namespace {

// The key's columns are the first of each table. A guess that is wrong or lost costs only an index scan.
class RowSearch {
public:
    RowSearch(RowKey key, LOCKMODE lock)
        : values_{key.job, key.stream, key.slot},
          count_(key.stream < 0 ? 1
                 : key.slot < 0 ? 2
                                : 3),
          table_(
              open_store_table(std::array{"backfill_jobs", "backfill_streams", "backfill_batches"}[count_ - 1], lock)),
          row_(table_slot_create(table_, nullptr)),
          guess_(&guesses[hash_bytes(reinterpret_cast<const unsigned char*>(&key), sizeof(key)) % guesses.size()]) {
        CommandCounterIncrement();
        snapshot_ = RegisterSnapshot(GetLatestSnapshot());
    }

    bool find() {
        if (!follow_guess() && !scan_index()) {
            return false;
        }
        *guess_ = row_->tts_tid;
        return true;
    }

    bool try_lock() {
        TM_FailureData failure;
        ItemPointerData found = row_->tts_tid;
        return table_tuple_lock(table_, &found, snapshot_, row_, GetCurrentCommandId(true), LockTupleExclusive,
                                LockWaitSkip, TUPLE_LOCK_FLAG_FIND_LAST_VERSION, &failure) == TM_Ok;
    }

    [[nodiscard]] pg::Row copy() const {
        TupleDesc columns = RelationGetDescr(table_);
        slot_getallattrs(row_);
        return {heap_form_tuple(columns, row_->tts_values, row_->tts_isnull), CreateTupleDescCopy(columns), true};
    }

    void update(std::initializer_list<Change> changes) {
        TupleDesc columns = RelationGetDescr(table_);
        slot_getallattrs(row_);
        for (const Change& change : changes) {
            if (const int number = SPI_fnumber(columns, change.column); number > 0) {
                Assert(change.value.is_null || change.value.type == SPI_gettypeid(columns, number));
                row_->tts_values[number - 1] = change.value.datum;
                row_->tts_isnull[number - 1] = change.value.is_null;
            }
        }
        HeapTuple changed = heap_form_tuple(columns, row_->tts_values, row_->tts_isnull);
        pg::update_heap_row(table_, &row_->tts_tid, changed);
        if (!HeapTupleIsHeapOnly(changed)) {
            add_index_entries(&changed->t_self);
        }
        *guess_ = changed->t_self;
    }

    void end() {
        ExecDropSingleTupleTableSlot(row_);
        UnregisterSnapshot(snapshot_);
        table_close(table_, NoLock);
    }

private:
    bool follow_guess() {
        ItemPointerData place = *guess_;
        if (!ItemPointerIsValid(&place) || ItemPointerGetBlockNumber(&place) >= RelationGetNumberOfBlocks(table_)) {
            return false;
        }
        // An index scan would do this, and it is what keeps the table small.
        const Buffer page = ReadBuffer(table_, ItemPointerGetBlockNumber(&place));
        heap_page_prune_opt(table_, page);
        ReleaseBuffer(page);

        TableScanDesc scan = table_beginscan_tid(table_, snapshot_);
        table_->rd_tableam->tuple_get_latest_tid(scan, &place);
        table_endscan(scan);
        if (!table_tuple_fetch_row_version(table_, &place, snapshot_, row_)) {
            return false;
        }
        slot_getsomeattrs(row_, count_);
        return std::ranges::equal(std::span(row_->tts_values, count_), std::span(values_).first(count_), {},
                                  [](Datum value) { return DatumGetInt32(value); });
    }

    bool scan_index() {
        std::array<ScanKeyData, 3> keys{};
        for (int i = 0; i < count_; ++i) {
            ScanKeyInit(&keys[i], static_cast<AttrNumber>(i + 1), BTEqualStrategyNumber, F_INT4EQ,
                        Int32GetDatum(values_[i]));
        }
        list_free(RelationGetIndexList(table_));
        Relation index = index_open(table_->rd_pkindex, AccessShareLock);
        IndexScanDesc scan = pg::begin_index_scan(table_, index, snapshot_, count_);
        index_rescan(scan, keys.data(), count_, nullptr, 0);
        const bool found = index_getnext_slot(scan, ForwardScanDirection, row_);
        index_endscan(scan);
        index_close(index, NoLock);
        return found;
    }

    // The keys have not changed, and a check for duplicates would visit every dead version.
    void add_index_entries(ItemPointer place) {
        for (const Oid oid : pg::each<Oid>(RelationGetIndexList(table_))) {
            Relation index = index_open(oid, RowExclusiveLock);
            IndexInfo* info = BuildIndexInfo(index);
            std::array<Datum, INDEX_MAX_KEYS> values{};
            std::array<bool, INDEX_MAX_KEYS> nulls{};
            EState* estate = CreateExecutorState();
            GetPerTupleExprContext(estate)->ecxt_scantuple = row_;
            FormIndexDatum(info, row_, estate, values.data(), nulls.data());
            index_insert(index, values.data(), nulls.data(), place, table_, UNIQUE_CHECK_NO, false, info);
            FreeExecutorState(estate);
            index_close(index, NoLock);
        }
    }

    static inline std::array<ItemPointerData, 8192> guesses{};  // by a hash of the key

    std::array<int, 3> values_;
    int count_;
    Relation table_;
    TupleTableSlot* row_;
    ItemPointer guess_;
    Snapshot snapshot_;
};

}  // namespace

std::optional<pg::Row> read_row(RowKey key) {
    RowSearch search(key, AccessShareLock);
    const std::optional<pg::Row> row = search.find() ? std::optional(search.copy()) : std::nullopt;
    search.end();
    return row;
}

std::optional<pg::Row> try_lock_row(RowKey key) {
    RowSearch search(key, RowShareLock);
    const std::optional<pg::Row> row = search.find() && search.try_lock() ? std::optional(search.copy()) : std::nullopt;
    search.end();
    return row;
}

void update_row(RowKey key, std::initializer_list<Change> changes) {
    PreventCommandIfReadOnly("UPDATE");
    RowSearch search(key, RowExclusiveLock);
    if (search.find()) {
        search.update(changes);
    }
    search.end();
}

std::optional<int> id_of_job(const char* name) {
    constexpr AttrNumber kNameColumn = 2;
    Relation table = open_store_table("backfill_jobs", AccessShareLock);
    ScanKeyData key;
    ScanKeyInit(&key, kNameColumn, BTEqualStrategyNumber, F_TEXTEQ, CStringGetTextDatum(name));
    const std::optional<int> id = pg::with_latest_snapshot([&] {
        SysScanDesc scan = systable_beginscan(table, InvalidOid, false, GetActiveSnapshot(), 1, &key);
        HeapTuple row = systable_getnext(scan);
        const std::optional<int> found =
            row != nullptr ? std::optional(pg::Row{row, RelationGetDescr(table)}.integer("id")) : std::nullopt;
        systable_endscan(scan);
        return found;
    });
    table_close(table, NoLock);
    return id;
}

}  // namespace braid::backfill
