#include "braid/write/pipeline/conflict_keys.hpp"

#include "braid/pg/compat.hpp"
#include "braid/pg/memory.hpp"
#include "braid/pg/nodes.hpp"
#include "braid/settings.hpp"

namespace braid::write {
namespace {

// Neighbouring integers get one number, so that writers of ascending keys do not all meet on the same pages.
constexpr int kNeighbourBits = 9;

std::optional<int> deciding_index(const ResultRelInfo* leaf) {
    std::optional<int> found;
    for (int position = 0; position < leaf->ri_NumIndices; ++position) {
        const Relation index = leaf->ri_IndexRelationDescs[position];
        const List* arbiters = leaf->ri_onConflictArbiterIndexes;
        if (arbiters != NIL ? !list_member_oid(arbiters, RelationGetRelid(index))
                            : !index->rd_index->indisunique && !index->rd_index->indisexclusion) {
            continue;
        }
        if (found || index->rd_index->indisexclusion || index->rd_rel->relam != BTREE_AM_OID) {
            return std::nullopt;
        }
        found = position;
    }
    return found;
}

bool reads_generated_column(Relation table, const IndexInfo* index) {
    Bitmapset* used = nullptr;
    pull_varattnos(pg::as_node(pg::list_of({index->ii_Expressions, index->ii_Predicate})), 1, &used);
    const TupleDesc columns = RelationGetDescr(table);
    for (int number = 1; number <= columns->natts; ++number) {
        if (TupleDescAttr(columns, number - 1)->attgenerated == ATTRIBUTE_GENERATED_STORED &&
            (bms_is_member(number - FirstLowInvalidHeapAttributeNumber, used) ||
             bms_is_member(-FirstLowInvalidHeapAttributeNumber, used) ||
             std::ranges::count(std::span(index->ii_IndexAttrNumbers, index->ii_NumIndexKeyAttrs), number) > 0)) {
            return true;
        }
    }
    return false;
}

}  // namespace

ConflictKeys::ConflictKeys(ResultRelInfo* leaf, EState* estate) : leaf_(leaf), estate_(estate) {
    if (leaf->ri_IndexRelationDescs == nullptr) {
        ExecOpenIndices(leaf, true);
    }
    const std::optional<int> position = deciding_index(leaf);
    if (!position) {
        return;
    }
    index_ = leaf->ri_IndexRelationInfo[*position];
    predicate_ = ExecPrepareQual(index_->ii_Predicate, estate);
    generates_ = reads_generated_column(leaf->ri_RelationDesc, index_);
    if (generates_ || pg::root_to_leaf_map(leaf, estate) != nullptr) {
        converted_ = ExecInitExtraTupleSlot(estate, RelationGetDescr(leaf->ri_RelationDesc), &TTSOpsVirtual);
    }
    for (int column = 0; column < index_->ii_NumIndexKeyAttrs; ++column) {
        add_column(leaf->ri_IndexRelationDescs[*position], column);
    }
}

// The hash function goes with the index's own equality, so 1.0 and 1.00 get one number.
void ConflictKeys::add_column(Relation index, int position) {
    const Oid type = index->rd_opcintype[position];
    const Oid equality = get_opfamily_member(index->rd_opfamily[position], type, type, BTEqualStrategyNumber);
    Oid hash = InvalidOid;
    if (OidIsValid(equality) && op_hashjoinable(equality, TupleDescAttr(RelationGetDescr(index), position)->atttypid) &&
        get_op_hash_functions(equality, &hash, nullptr)) {
        const bool ascends = position == 0 && (hash == F_HASHINT4 || hash == F_HASHINT8) && !settings::force;
        auto* column =
            pg::make<Column>(position, FmgrInfo{}, index->rd_indcollation[position], ascends ? type : InvalidOid);
        fmgr_info(hash, &column->hash);
        columns_ = lappend(columns_, column);
    }
}

uint32 ConflictKeys::number_of(TupleTableSlot* row) {
    if (columns_ == NIL) {
        return 0;
    }
    if (converted_ != nullptr) {
        const TupleConversionMap* map = pg::root_to_leaf_map(leaf_, estate_);
        row = map != nullptr ? execute_attr_map_slot(map->attrMap, row, converted_) : ExecCopySlot(converted_, row);
        row->tts_tableOid = RelationGetRelid(leaf_->ri_RelationDesc);
    }
    if (generates_) {
        ExecComputeStoredGenerated(leaf_, estate_, row, CMD_INSERT);
    }
    ExprContext* context = GetPerTupleExprContext(estate_);
    context->ecxt_scantuple = row;
    if (!ExecQual(predicate_, context)) {
        return 0;
    }
    return pg::in_context(context->ecxt_per_tuple_memory, [&] {
        std::array<Datum, INDEX_MAX_KEYS> values;  // NOLINT(cppcoreguidelines-pro-type-member-init)
        std::array<bool, INDEX_MAX_KEYS> nulls;    // NOLINT(cppcoreguidelines-pro-type-member-init)
        FormIndexDatum(index_, row, estate_, values.data(), nulls.data());
        uint32 number = 0;
        for (Column* column : pg::each<Column*>(columns_)) {
            const Datum value = values[column->position];
            if (nulls[column->position]) {
                continue;
            }
            const uint32 hash = column->ascending_type == INT8OID
                                    ? murmurhash32(static_cast<uint32>(DatumGetInt64(value) >> kNeighbourBits))
                                : column->ascending_type == INT4OID
                                    ? murmurhash32(DatumGetInt32(value) >> kNeighbourBits)
                                    : DatumGetUInt32(FunctionCall1Coll(&column->hash, column->collation, value));
            number = hash_combine(number, hash);
        }
        return number;
    });
}

}  // namespace braid::write
