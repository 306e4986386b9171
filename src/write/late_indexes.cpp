#include "braid/write/late_indexes.hpp"

#include "braid/pg/catalog.hpp"
#include "braid/pg/memory.hpp"
#include "braid/pg/nodes.hpp"
#include "braid/settings.hpp"

namespace braid::write::late_indexes {
namespace {

// Below this, making a new file costs more than adding the entries one by one.
constexpr BlockNumber kLeastPagesToRebuild = 16;
constexpr BlockNumber kForcedLeastPages = 4;

// A build runs expressions as the table's owner, and cannot defer a conflict. An open index may be in a scan. GiST
// would be built by sorting, into another shape, on which searches and SERIALIZABLE's page locks behave differently.
bool can_wait(Relation index) {
    const FormData_pg_index* form = index->rd_index;
    return index->rd_refcnt == 1 && index->rd_rel->relam != GIST_AM_OID && form->indisvalid && form->indimmediate &&
           !form->indisexclusion && RelationGetIndexExpressions(index) == NIL &&
           RelationGetIndexPredicate(index) == NIL;
}

void add_entries(Relation table, Relation index) {
    struct Target {
        Relation table;
        IndexInfo* info;
    } target{table, BuildIndexInfo(index)};
    const IndexBuildCallback insert = [](Relation into, ItemPointer place, Datum* values, bool* nulls, bool /*alive*/,
                                         void* state) {
        const auto* to = static_cast<Target*>(state);
        index_insert(into, values, nulls, place, to->table, to->info->ii_Unique ? UNIQUE_CHECK_YES : UNIQUE_CHECK_NO,
                     false, to->info);
    };
    table_index_build_scan(table, index, BuildIndexInfo(index), false, false, insert, &target, nullptr);
    pg::finish_index_inserts(index, target.info);
}

// Into a new file, so that rolling back to a savepoint brings the old one back whole.
void rebuild(Relation table, Relation index) {
    MemoryContext memory = CurrentMemoryContext;
    // The build runs as the table's owner, and would describe a key to anyone.
    const bool may_see_keys = pg_class_aclcheck(RelationGetRelid(table), GetUserId(), ACL_SELECT) == ACLCHECK_OK &&
                              check_enable_rls(RelationGetRelid(table), InvalidOid, true) != RLS_ENABLED;
    PG_TRY();
    {
        pg::give_new_file(index);
        index_build(table, index, BuildIndexInfo(index), true, true);
    }
    PG_CATCH();
    {
        MemoryContextSwitchTo(memory);
        ErrorData* error = CopyErrorData();
        FlushErrorState();
        if (error->sqlerrcode == ERRCODE_UNIQUE_VIOLATION) {
            error->message =
                psprintf("duplicate key value violates unique constraint \"%s\"", RelationGetRelationName(index));
            error->detail = may_see_keys ? error->detail : nullptr;
        }
        ReThrowError(error);
    }
    PG_END_TRY();
}

}  // namespace

void choose(Relation table, SharedLeaf* leaf) {
    if (!pg::has_new_file(table) || RelationGetNumberOfBlocks(table) > 0) {
        return;
    }
    size_t chosen = 0;
    for (const Oid oid : pg::each<Oid>(RelationGetIndexList(table))) {
        Relation index = index_open(oid, AccessShareLock);
        if (chosen < leaf->late_indexes.size() && can_wait(index)) {
            leaf->late_indexes[chosen++] = oid;
            GetCurrentCommandId(true);  // so that any other write advances it, for build() to see
        }
        index_close(index, AccessShareLock);
    }
}

void build(std::span<const SharedLeaf> leaves, CommandId first_command) {
    // A function that has written meanwhile may have added entries of its own, which only a rebuild does not repeat.
    const BlockNumber least_pages = GetCurrentCommandId(false) != first_command ? 0
                                    : settings::force                           ? kForcedLeastPages
                                                                                : kLeastPagesToRebuild;
    MemoryContext scratch = AllocSetContextCreate(CurrentMemoryContext, "braid index build", ALLOCSET_DEFAULT_SIZES);
    for (const SharedLeaf& leaf : leaves) {
        for (const Oid oid : used_part(leaf.late_indexes)) {
            pg::in_context(scratch, [&] {
                Relation table = table_open(leaf.facts.oid, NoLock);
                Relation index = index_open(oid, AccessExclusiveLock);
                (RelationGetNumberOfBlocks(table) < least_pages ? add_entries : rebuild)(table, index);
                index_close(index, NoLock);
                table_close(table, NoLock);
            });
            MemoryContextReset(scratch);
        }
    }
    MemoryContextDelete(scratch);
}

}  // namespace braid::write::late_indexes
