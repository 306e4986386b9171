#include "braid/write/apply/reload_index_build.hpp"

#include "braid/pg/compat.hpp"
#include "braid/pg/memory.hpp"
#include "braid/pg/nodes.hpp"
#include "braid/pg/subtransaction.hpp"
#include "braid/pg/unsafe/index_internals.hpp"
#include "braid/pg/unsafe/shared_session.hpp"
#include "braid/settings.hpp"
#include "braid/write/apply/index_errors.hpp"

namespace braid::write {
namespace {

// Below this, making a new file costs more than adding the entries one by one.
constexpr BlockNumber kLeastPagesToRebuild = 16;
constexpr BlockNumber kForcedLeastPages = 4;

// An index with more of the work than this is left to the server's parallel build.
constexpr double kLargestShare = 0.6;

bool is_worth_a_build(BlockNumber pages) {
    return pages >= (settings::force ? kForcedLeastPages : kLeastPagesToRebuild);
}

// Calls `use(table, index)` in memory of its own. The leader keeps its lock.
template <typename Use>
void with_open_index(Oid oid, Use use) {
    MemoryContext scratch = AllocSetContextCreate(CurrentMemoryContext, "braid index build", ALLOCSET_DEFAULT_SIZES);
    Relation table = table_open(IndexGetRelation(oid, false), RowExclusiveLock);
    Relation index = index_open(oid, IsParallelWorker() ? RowExclusiveLock : AccessExclusiveLock);
    Assert(IsParallelWorker() || pg::has_new_file(table));
    pg::in_context(scratch, [&] { use(table, index); });
    index_close(index, IsParallelWorker() ? RowExclusiveLock : NoLock);
    table_close(table, RowExclusiveLock);
    MemoryContextDelete(scratch);
}

// A build can fail where stock does not, for lack of temporary space or of workers, and words a duplicate differently.
// The catalog is changed outside the subtransaction, which therefore takes no transaction id.
bool try_to_rebuild(Relation table, Relation index) {
    pg::give_new_file(index);
    ErrorData* error = pg::try_in_subtransaction([&] {
        pg::SharedSession session;
        session.begin();
        pg::fill_new_index_file(table, index, pg::IndexedRows::All);
        session.end();
    });
    if (error == nullptr) {
        return true;
    }
    elog(DEBUG1, "pg_braid adds index entries one by one, because building an index failed: %s", error->message);
    return false;
}

// The index is empty. Its entries go in as on stock, so any error is stock's.
void add_entries(Relation table, Relation index, LineLog* lines) {
    IndexInfo* info = BuildIndexInfo(index);
    info->ii_Context = CurrentMemoryContext;
    ItemPointerData current{};
    MemoryContext scratch = AllocSetContextCreate(CurrentMemoryContext, "braid index entry", ALLOCSET_DEFAULT_SIZES);
    auto add = [&](ItemPointer row, Datum* values, bool* nulls, bool is_alive) {
        current = *row;
        const IndexUniqueCheck check = info->ii_Unique && is_alive ? UNIQUE_CHECK_YES : UNIQUE_CHECK_NO;
        pg::in_context(scratch, [&] { index_insert(index, values, nulls, row, table, check, false, info); });
        MemoryContextReset(scratch);
    };
    const IndexBuildCallback call_add = [](Relation /*index*/, ItemPointer row, Datum* values, bool* nulls,
                                           bool is_alive, void* function) {
        (*static_cast<decltype(add)*>(function))(row, values, nulls, is_alive);
    };
    with_index_errors_on_right_line(lines, table, &current, [&] {
        table_index_build_scan(table, index, info, false, false, call_add, &add, nullptr);
    });
    pg::finish_index_inserts(index, info);
}

// An index that is not empty gets a new file, which leaves the old one intact for a rollback.
void build(Relation table, Relation index, bool may_have_entries, LineLog* lines) {
    const bool is_large = is_worth_a_build(RelationGetNumberOfBlocks(table));
    if (is_large && try_to_rebuild(table, index)) {
        return;
    }
    if (is_large || may_have_entries) {
        pg::give_new_file(index);
        pg::fill_new_index_file(table, index, pg::IndexedRows::None);
    }
    add_entries(table, index, lines);
}

}  // namespace

List* indexes_to_build(std::span<const LeafFacts> leaves, const LeafLocks& locks) {
    List* indexes = NIL;
    for (LaneId lane = 0; std::cmp_less(lane, leaves.size()); ++lane) {
        for (const Oid index : without_padding(locks.upkeep_of(lane).built_afterwards)) {
            indexes = lappend_oid(indexes, index);
        }
    }
    return indexes;
}

List* prepare_side_by_side(const List* indexes) {
    struct Build {
        Oid index;
        BlockNumber pages;
    };
    std::span<Build> builds = pg::make_array<Build>(list_length(indexes));
    size_t count = 0;
    double all_pages = 0;
    for (const Oid oid : pg::each<Oid>(indexes)) {
        with_open_index(oid, [&](Relation table, Relation index) {
            if (const BlockNumber pages = RelationGetNumberOfBlocks(table);
                index->rd_rel->relam == BTREE_AM_OID && is_worth_a_build(pages)) {
                builds[count++] = {oid, pages};
                all_pages += pages;
            }
        });
    }
    builds = builds.first(count);
    std::ranges::sort(builds, std::greater{}, &Build::pages);
    for (; !builds.empty() && builds.front().pages > kLargestShare * all_pages; builds = builds.subspan(1)) {
        all_pages -= builds.front().pages;
    }

    List* chosen = NIL;
    for (const Build& build : builds) {
        with_open_index(build.index, [](Relation /*table*/, Relation index) { pg::give_new_file(index); });
        chosen = lappend_oid(chosen, build.index);
    }
    return chosen;
}

void build_side_by_side(const List* indexes, pg_atomic_uint32* taken) {
    Assert(IsInParallelMode());
    for (int next = 0; (next = static_cast<int>(pg_atomic_fetch_add_u32(taken, 1))) < list_length(indexes);) {
        with_open_index(list_nth_oid(indexes, next), [](Relation table, Relation index) {
            pg::fill_new_index_file(table, index, pg::IndexedRows::All);
        });
    }
}

void build_one_by_one(const List* indexes, bool may_have_entries, LineLog* lines) {
    Assert(!IsInParallelMode());
    for (const Oid oid : pg::each<Oid>(indexes)) {
        with_open_index(oid, [&](Relation table, Relation index) { build(table, index, may_have_entries, lines); });
    }
}

}  // namespace braid::write
