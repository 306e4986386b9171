#include "braid/write/copy/copy_scan.hpp"

#include "braid/pg/nodes.hpp"
#include "braid/pg/unsafe/command_progress.hpp"
#include "braid/settings.hpp"

namespace braid::write {
namespace {

// Small enough that the rows of one moment land close together.
constexpr uint32 kChunkBytes = 64 * 1024;
constexpr uint32 kForcedChunkBytes = 512;
constexpr int kLeastSlots = 8;

// A parser of the binary format starts by reading a header: the signature, no flags and no extension.
struct BinaryHeader {
    std::string_view unread{"PGCOPY\n\377\r\n\0\0\0\0\0\0\0\0\0", 19};

    int read(void* destination, int most) {
        const size_t count = unread.copy(static_cast<char*>(destination), most);
        unread.remove_prefix(count);
        return static_cast<int>(count);
    }
};

// The leader's row in pg_stat_progress_copy stands for the whole load.
CopyFromState begin_unlisted_parser(Relation target, const ScanPlan& plan) {
    BinaryHeader header;
    parser_source = ByteSource::of(&header);
    CopyFromState parser = nullptr;
    pg::without_command_progress([&] {
        parser = BeginCopyFrom(nullptr, target, nullptr, nullptr, false, read_for_parser, plan.columns, plan.options);
    });
    return parser;
}

}  // namespace

List* ScanPlan::to_private() const {
    return pg::list_of({lappend_oid(NIL, target), columns, options, filter, makeInteger(ring_bytes),
                        makeBoolean(may_probe), makeInteger(numbered_column)});
}

ScanPlan ScanPlan::from_private(const List* fields) {
    const auto list = [&](int position) { return static_cast<List*>(list_nth(fields, position)); };
    return {linitial_oid(list(0)),
            list(1),
            list(2),
            list(3),
            intVal(list_nth(fields, 4)),
            boolVal(list_nth(fields, 5)),
            static_cast<AttrNumber>(intVal(list_nth(fields, 6)))};
}

// ModifyTable looks only at the types of the target list, and wants NULL constants for some columns.
Plan* CopyScan::make_plan(Relation table, const ScanPlan& details) {
    CustomScan* node = Methods::make_plan();
    Plan* plan = &node->scan.plan;
    for (int number = 1; number <= RelationGetNumberOfAttributes(table); ++number) {
        const FormData_pg_attribute* column = TupleDescAttr(RelationGetDescr(table), number - 1);
        Const* placeholder = column->attisdropped
                                 ? makeNullConst(INT4OID, -1, InvalidOid)
                                 : makeNullConst(column->atttypid, column->atttypmod, column->attcollation);
        plan->targetlist = lappend(plan->targetlist, makeTargetEntry(&placeholder->xpr, number, nullptr, false));
    }
    plan->plan_node_id = 1;
    plan->parallel_aware = details.ring_bytes > 0;
    node->custom_private = details.to_private();
    return plan;
}

void CopyScan::begin(EState* /*estate*/, int /*flags*/) {
    plan = ScanPlan::from_private(castNode(CustomScan, scan.ss.ps.plan)->custom_private);
    if (IsParallelWorker()) {
        target = table_open(plan.target, RowExclusiveLock);
        rows = pg::make<RowParser>(begin_unlisted_parser(target, plan), nullptr, plan.filter, plan.may_probe,
                                   plan.numbered_column, &scan.ss.ps);
    }
}

void CopyScan::create_shared(ParallelContext* /*context*/, void* memory) const {
    const uint32 chunk_bytes = std::min<uint32>(settings::force ? kForcedChunkBytes : kChunkBytes,
                                                MAXALIGN_DOWN(plan.ring_bytes / (kLeastSlots + 1)));
    rows->use_ring(new (memory) ChunkRing(plan.ring_bytes, chunk_bytes));
}

void CopyScan::shut_down() { totals = rows->leave_ring(); }

void CopyScan::end() const {
    if (target != nullptr) {
        table_close(target, NoLock);
    }
}

}  // namespace braid::write
