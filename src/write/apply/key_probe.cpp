#include "braid/write/apply/key_probe.hpp"

#include "braid/pg/compat.hpp"
#include "braid/pg/memory.hpp"
#include "braid/pg/nodes.hpp"

namespace braid::write {
namespace {

struct Key {
    std::array<Datum, INDEX_MAX_KEYS> values;
    std::array<bool, INDEX_MAX_KEYS> nulls;

    Key(IndexInfo* info, TupleTableSlot* row, EState* estate) {
        GetPerTupleExprContext(estate)->ecxt_scantuple = row;
        FormIndexDatum(info, row, estate, values.data(), nulls.data());
    }
};

}  // namespace

KeyProbe::KeyProbe(Relation table, Relation index, EState* estate)
    : table_(table),
      index_(index),
      estate_(estate),
      info_(BuildIndexInfo(index)),
      predicate_(ExecPrepareQual(info_->ii_Predicate, estate)) {
    if (info_->ii_ExclusionOps == nullptr) {
        BuildSpeculativeIndexInfo(index, info_);
    }
    pull_varattnos(pg::as_node(pg::list_of({info_->ii_Expressions, info_->ii_Predicate})), 1, &columns_);
    for (const AttrNumber column : std::span(info_->ii_IndexAttrNumbers, info_->ii_NumIndexKeyAttrs)) {
        if (column != InvalidAttrNumber) {
            columns_ = bms_add_member(columns_, column - FirstLowInvalidHeapAttributeNumber);
        }
    }
}

List* KeyProbe::rivals_of(TupleTableSlot* row, ItemPointerData own_place, Snapshot snapshot) {
    GetPerTupleExprContext(estate_)->ecxt_scantuple = row;
    if (!ExecQual(predicate_, GetPerTupleExprContext(estate_))) {
        return NIL;
    }
    const bool excludes = info_->ii_ExclusionOps != nullptr;
    const Oid* tests = excludes ? info_->ii_ExclusionProcs : info_->ii_UniqueProcs;
    const uint16* strategies = excludes ? info_->ii_ExclusionStrats : info_->ii_UniqueStrats;
    const int columns = info_->ii_NumIndexKeyAttrs;
    const Key key(info_, row, estate_);
    std::array<ScanKeyData, INDEX_MAX_KEYS> search;
    for (int i = 0; i < columns; ++i) {
        if (key.nulls[i] && !info_->ii_NullsNotDistinct) {
            return NIL;
        }
        ScanKeyEntryInitialize(&search[i], key.nulls[i] ? SK_ISNULL | SK_SEARCHNULL : 0, i + 1, strategies[i],
                               InvalidOid, index_->rd_indcollation[i], tests[i], key.values[i]);
    }

    IndexScanDesc scan = pg::begin_index_scan(table_, index_, snapshot, columns);
    index_rescan(scan, search.data(), columns, nullptr, 0);
    TupleTableSlot* other = table_slot_create(table_, nullptr);
    List* rivals = NIL;
    while (index_getnext_slot(scan, ForwardScanDirection, other)) {
        const Key other_key(info_, other, estate_);
        bool conflicts = !ItemPointerIsValid(&own_place) || !ItemPointerEquals(&other->tts_tid, &own_place);
        for (int i = 0; conflicts && scan->xs_recheck && i < columns; ++i) {
            conflicts = !other_key.nulls[i] && DatumGetBool(OidFunctionCall2Coll(tests[i], index_->rd_indcollation[i],
                                                                                 other_key.values[i], key.values[i]));
        }
        if (conflicts) {
            rivals = lappend(rivals, pg::make<ItemPointerData>(other->tts_tid));
        }
    }
    ExecDropSingleTupleTableSlot(other);
    index_endscan(scan);
    return rivals;
}

bool KeyProbe::key_differs(TupleTableSlot* one, TupleTableSlot* other) const {
    for (int member = -1; (member = bms_next_member(columns_, member)) >= 0;) {
        const int number = member + FirstLowInvalidHeapAttributeNumber;
        if (number <= 0) {
            return true;  // the whole row
        }
        bool one_is_null = false;
        bool other_is_null = false;
        const Datum left = slot_getattr(one, number, &one_is_null);
        const Datum right = slot_getattr(other, number, &other_is_null);
        const FormData_pg_attribute* column = TupleDescAttr(RelationGetDescr(table_), number - 1);
        if (one_is_null != other_is_null ||
            (!one_is_null && !datum_image_eq(left, right, column->attbyval, column->attlen))) {
            return true;
        }
    }
    return false;
}

}  // namespace braid::write
