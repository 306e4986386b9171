// This follows ExecFindPartition().

#include "braid/write/pipeline/router.hpp"

#include "braid/pg/memory.hpp"
#include "braid/pg/nodes.hpp"
#include "braid/pg/routing.hpp"

namespace braid::write {

Router::Router(std::span<const LeafFacts> leaves, LeafLocks* locks, ResultRelInfo* target, EState* estate)
    : leaves_(leaves), locks_(locks), target_(target), estate_(estate) {
    Assert(std::ranges::is_sorted(leaves, {}, &LeafFacts::oid));
    if (target->ri_RelationDesc->rd_rel->relkind == RELKIND_PARTITIONED_TABLE) {
        top_ = open_level(target->ri_RelationDesc, false);
    }
}

Router::Level* Router::open_level(Relation table, bool is_default) {
    return pg::in_context(estate_->es_query_cxt, [&] {
        ResultRelInfo* as_default = is_default ? makeNode(ResultRelInfo) : nullptr;
        if (is_default) {
            InitResultRelInfo(as_default, table, 0, target_, 0);
        }
        PartitionKey key = RelationGetPartitionKey(table);
        PartitionDesc partitions = PartitionDirectoryLookup(estate_->es_partition_directory, table);
        AttrMap* map = pg::attribute_map_if_needed(RelationGetDescr(target_->ri_RelationDesc), RelationGetDescr(table));
        return pg::make<Level>(
            table, key, partitions, pg::BoundSearch(key, partitions), ExecPrepareExprList(key->partexprs, estate_), map,
            map == nullptr ? nullptr : MakeSingleTupleTableSlot(RelationGetDescr(table), &TTSOpsVirtual),
            pg::make_array<Child>(partitions->nparts), as_default);
    });
}

LaneId Router::route(TupleTableSlot* row) {
    if (top_ == nullptr) {
        return 0;
    }
    if (top_->table->rd_rel->relispartition) {
        ExecPartitionCheck(target_, row, estate_, true);
    }
    for (Level* level = top_;;) {
        const int partition = find_partition(level, row);
        if (partition < 0) {
            raise_no_partition(row);
        }
        const Child& child = level->children[partition];
        if (!child.known) {
            resolve(level, partition);
        }
        if (child.level == nullptr) {
            pg::reset_if_used(estate_->es_per_tuple_exprcontext->ecxt_per_tuple_memory);
            return child.lane;
        }
        level = child.level;
    }
}

int Router::find_partition(Level* level, TupleTableSlot* row) {
    if (level->from_target != nullptr) {
        row = execute_attr_map_slot(level->from_target, row, level->converted);
    }
    if (level->as_default != nullptr) {
        ExecPartitionCheck(level->as_default, row, estate_, true);
    }
    ExprContext* context = estate_->es_per_tuple_exprcontext;
    context->ecxt_scantuple = row;
    return pg::in_context(context->ecxt_per_tuple_memory, [&] {
        std::array<Datum, PARTITION_MAX_KEYS> values;  // NOLINT(cppcoreguidelines-pro-type-member-init)
        std::array<bool, PARTITION_MAX_KEYS> nulls;    // NOLINT(cppcoreguidelines-pro-type-member-init)
        int expression = 0;
        int part = 0;
        do {
            const AttrNumber column = level->key->partattrs[part];
            values[part] = column != InvalidAttrNumber
                               ? slot_getattr(row, column, &nulls[part])
                               : ExecEvalExpr(list_nth_node(ExprState, level->key_expressions, expression++), context,
                                              &nulls[part]);
        } while (++part < level->key->partnatts);
        return level->search.find(values.data(), nulls.data());
    });
}

LaneId Router::lane_of(std::span<const LeafFacts> leaves, Oid leaf) {
    const auto found = std::ranges::lower_bound(leaves, leaf, {}, &LeafFacts::oid);
    return found != leaves.end() && found->oid == leaf ? static_cast<LaneId>(found - leaves.begin()) : kNoLane;
}

// Processes can number partitions differently after a concurrent ATTACH, so lanes go by OID.
void Router::resolve(Level* level, int partition) {
    Child& child = level->children[partition];
    const Oid oid = level->partitions->oids[partition];
    if (level->partitions->is_leaf[partition]) {
        child.lane = lane_of(oid);
        if (child.lane != kNoLane) {
            locks_->request(child.lane, LeafLockRequests::kHeap);
        }
    } else {
        child.level =
            open_level(table_open(oid, RowExclusiveLock), partition == level->partitions->boundinfo->default_index);
        lower_levels_ = pg::in_context(estate_->es_query_cxt, [&] { return lappend(lower_levels_, child.level); });
    }
    child.known = true;
}

// The server's own routing reads the same partition directory, so it fails too, with stock's message and detail.
void Router::raise_no_partition(TupleTableSlot* row) {
    pg::route_as_the_server_does(target_, row, estate_, [](ResultRelInfo* /*leaf*/) {});
    elog(ERROR, "pg_braid found no partition for a row that has one");
}

void Router::close() {
    for (const Level* level : pg::each<const Level*>(lower_levels_)) {
        if (level->converted != nullptr) {
            ExecDropSingleTupleTableSlot(level->converted);
        }
        table_close(level->table, NoLock);
    }
}

}  // namespace braid::write
