#pragma once

// Every difference between the supported server versions.

#include "braid/pg/server.hpp"

namespace braid::pg {

// From 16 on, only BRIN skips the extension lock on a relation that this process created.
constexpr bool kOnlyBrinSkipsExtensionLock = PG_VERSION_NUM >= 160000;

constexpr bool kHasTransactionTimeout = PG_VERSION_NUM >= 170000;

inline auto as_walker(bool (*walker)(Node*, void*)) {
#if PG_VERSION_NUM >= 160000
    return walker;
#else
    return reinterpret_cast<bool (*)()>(reinterpret_cast<void (*)()>(walker));
#endif
}

inline bool walk_plan_states(PlanState* node, bool (*walker)(PlanState*, void*), void* context) {
#if PG_VERSION_NUM >= 160000
    return planstate_tree_walker(node, walker, context);
#else
    return planstate_tree_walker(node, reinterpret_cast<bool (*)()>(reinterpret_cast<void (*)()>(walker)), context);
#endif
}

// Run-time pruning, as positions among the sub-plans that start-up pruning kept.
inline Bitmapset* find_matching_subplans(AppendState* append) {
#if PG_VERSION_NUM >= 180000
    return ExecFindMatchingSubPlans(append->as_prune_state, false, nullptr);
#else
    return ExecFindMatchingSubPlans(append->as_prune_state, false);
#endif
}

inline bool may_use_schema(Oid schema, Oid role) {
#if PG_VERSION_NUM >= 160000
    return object_aclcheck(NamespaceRelationId, schema, role, ACL_USAGE) == ACLCHECK_OK;
#else
    return pg_namespace_aclcheck(schema, role, ACL_USAGE) == ACLCHECK_OK;
#endif
}

inline bool is_json_query([[maybe_unused]] const Node* node) {
#if PG_VERSION_NUM >= 170000
    return IsA(node, JsonExpr);
#else
    return false;
#endif
}

inline bool is_json_constructor([[maybe_unused]] const Node* node) {
#if PG_VERSION_NUM >= 160000
    return IsA(node, JsonConstructorExpr);
#else
    return false;
#endif
}

// The type that a call of pg_input_is_valid() or pg_input_error_info() names with a constant, if any.
inline Oid type_tried_by([[maybe_unused]] const FuncExpr* call) {
    Oid type = InvalidOid;
#if PG_VERSION_NUM >= 160000
    if (call->funcid == F_PG_INPUT_IS_VALID || call->funcid == F_PG_INPUT_ERROR_INFO) {
        if (const auto* name = static_cast<const Const*>(llast(call->args)); IsA(name, Const) && !name->constisnull) {
            // The call itself reports a name that is not valid, and only if it runs.
            List* parts = NIL;
            if (SplitIdentifierString(TextDatumGetCString(name->constvalue), '.', &parts) && parts != NIL) {
                const std::string_view last = static_cast<char*>(llast(parts));
                const char* base = pnstrdup(last.data(), std::min(last.find_first_of("[("), last.size()));
                const Oid schema =
                    list_length(parts) > 1
                        ? get_namespace_oid(static_cast<char*>(list_nth(parts, list_length(parts) - 2)), true)
                        : InvalidOid;
                type = list_length(parts) == 1 ? TypenameGetTypid(base)
                                               : GetSysCacheOid2(TYPENAMENSP, Anum_pg_type_oid, CStringGetDatum(base),
                                                                 ObjectIdGetDatum(schema));
            }
        }
    }
#endif
    return type;
}

inline bool is_varlena_column(TupleDesc descriptor, int index) {
#if PG_VERSION_NUM >= 180000
    return TupleDescCompactAttr(descriptor, index)->attlen == -1;
#else
    return TupleDescAttr(descriptor, index)->attlen == -1;
#endif
}

inline bool has_virtual_generated_columns([[maybe_unused]] TupleDesc descriptor) {
#if PG_VERSION_NUM >= 180000
    return descriptor->constr != nullptr && descriptor->constr->has_generated_virtual;
#else
    return false;
#endif
}

// From 18 on, a NOT NULL constraint can be NOT VALID.
inline bool is_known_not_null(TupleDesc descriptor, int index) {
#if PG_VERSION_NUM >= 180000
    return TupleDescCompactAttr(descriptor, index)->attnullability == ATTNULLABLE_VALID;
#else
    return TupleDescAttr(descriptor, index)->attnotnull;
#endif
}

inline MinimalTuple minimal_tuple_from(HeapTuple tuple) {
#if PG_VERSION_NUM >= 180000
    return minimal_tuple_from_heap_tuple(tuple, 0);
#else
    return minimal_tuple_from_heap_tuple(tuple);
#endif
}

// Gives `to` what error reports and workers need to know about the statement's tables and privileges.
inline void share_range_table(EState* to, const EState* from) {
    to->es_range_table = from->es_range_table;
    to->es_range_table_size = from->es_range_table_size;
#if PG_VERSION_NUM >= 160000
    to->es_rteperminfos = from->es_rteperminfos;
#endif
}

// Makes the executor's privilege and read-only checks pass for a plan, and keeps what error reports read.
inline void waive_privilege_checks(PlannedStmt* statement) {
#if PG_VERSION_NUM >= 160000
    for (int i = 0; i < list_length(statement->permInfos); ++i) {
        RTEPermissionInfo* needed = list_nth_node(RTEPermissionInfo, statement->permInfos, i);
        needed->requiredPerms = ACL_SELECT;  // it may not be empty
        needed->checkAsUser = BOOTSTRAP_SUPERUSERID;
    }
#else
    for (int i = 0; i < list_length(statement->rtable); ++i) {
        list_nth_node(RangeTblEntry, statement->rtable, i)->requiredPerms = 0;
    }
#endif
}

// In the order of their names. On 15 this is the server's own array.
inline std::span<config_generic*> all_settings() {
#if PG_VERSION_NUM >= 160000
    int count = 0;
    config_generic** settings = get_guc_variables(&count);
    return {settings, static_cast<size_t>(count)};
#else
    return {get_guc_variables(), static_cast<size_t>(GetNumConfigOptions())};
#endif
}

// Null when the leaf has the root's layout. The server's error reports read the map from the same field.
inline TupleConversionMap* init_root_to_leaf_map(ResultRelInfo* leaf, [[maybe_unused]] EState* estate) {
#if PG_VERSION_NUM >= 160000
    return ExecGetRootToChildMap(leaf, estate);
#else
    leaf->ri_RootToPartitionMap = convert_tuples_by_name(RelationGetDescr(leaf->ri_RootResultRelInfo->ri_RelationDesc),
                                                         RelationGetDescr(leaf->ri_RelationDesc));
    return leaf->ri_RootToPartitionMap;
#endif
}

inline AttrMap* attribute_map(TupleDesc from, TupleDesc to) {
#if PG_VERSION_NUM >= 160000
    return build_attrmap_by_name(from, to, false);
#else
    return build_attrmap_by_name(from, to);
#endif
}

inline AttrMap* attribute_map_if_needed(TupleDesc from, TupleDesc to) {
#if PG_VERSION_NUM >= 160000
    return build_attrmap_by_name_if_req(from, to, false);
#else
    return build_attrmap_by_name_if_req(from, to);
#endif
}

// For a leaf that the server's routing has set up.
inline const TupleConversionMap* root_to_leaf_map(ResultRelInfo* leaf, [[maybe_unused]] EState* estate) {
#if PG_VERSION_NUM >= 160000
    return leaf->ri_RootResultRelInfo != nullptr ? ExecGetRootToChildMap(leaf, estate) : nullptr;
#else
    return leaf->ri_RootToPartitionMap;
#endif
}

// Returns the indexes whose constraint must be checked again later. With `conflict`, a duplicate in one of the
// arbiters sets that rather than raising an error.
inline List* insert_index_entries(ResultRelInfo* table, TupleTableSlot* slot, EState* estate, bool* conflict = nullptr,
                                  List* arbiters = NIL) {
#if PG_VERSION_NUM >= 160000
    return ExecInsertIndexTuples(table, slot, estate, false, conflict != nullptr, conflict, arbiters, false);
#else
    return ExecInsertIndexTuples(table, slot, estate, false, conflict != nullptr, conflict, arbiters);
#endif
}

inline bool is_free_of_conflicts(ResultRelInfo* table, TupleTableSlot* slot, EState* estate, ItemPointer conflicting,
                                 List* arbiters) {
#if PG_VERSION_NUM >= 180000
    ItemPointerData not_stored;
    ItemPointerSetInvalid(&not_stored);
    return ExecCheckIndexConstraints(table, slot, estate, conflicting, &not_stored, arbiters);
#else
    return ExecCheckIndexConstraints(table, slot, estate, conflicting, arbiters);
#endif
}

inline void finish_index_inserts([[maybe_unused]] Relation index, [[maybe_unused]] IndexInfo* info) {
#if PG_VERSION_NUM >= 170000
    index_insert_cleanup(index, info);
#endif
}

// Created, truncated or rewritten in this transaction.
inline bool has_new_file(Relation relation) {
#if PG_VERSION_NUM >= 160000
    const SubTransactionId replaced = relation->rd_firstRelfilelocatorSubid;
#else
    const SubTransactionId replaced = relation->rd_firstRelfilenodeSubid;
#endif
    return relation->rd_createSubid != InvalidSubTransactionId || replaced != InvalidSubTransactionId;
}

inline bool has_new_file_in_this_subtransaction(Relation table) {
#if PG_VERSION_NUM >= 160000
    const SubTransactionId truncated_in = table->rd_newRelfilelocatorSubid;
#else
    const SubTransactionId truncated_in = table->rd_newRelfilenodeSubid;
#endif
    return table->rd_createSubid == GetCurrentSubTransactionId() || truncated_in == GetCurrentSubTransactionId();
}

inline auto* file_id_of(Relation relation) {
#if PG_VERSION_NUM >= 160000
    return &relation->rd_locator;
#else
    return &relation->rd_node;
#endif
}

// Of the main fork's first segment.
inline const char* path_of(Relation relation) {
#if PG_VERSION_NUM >= 180000
    return pstrdup(relpath(RelationGetSmgr(relation)->smgr_rlocator, MAIN_FORKNUM).str);
#elif PG_VERSION_NUM >= 160000
    return relpath(RelationGetSmgr(relation)->smgr_rlocator, MAIN_FORKNUM);
#else
    return relpath(RelationGetSmgr(relation)->smgr_rnode, MAIN_FORKNUM);
#endif
}

inline void give_new_file(Relation relation) {
    TransferPredicateLocksToHeapRelation(relation);  // they name pages of the old file
#if PG_VERSION_NUM >= 160000
    RelationSetNewRelfilenumber(relation, relation->rd_rel->relpersistence);
#else
    RelationSetNewRelfilenode(relation, relation->rd_rel->relpersistence);
#endif
}

// An unlogged index is put back to this after a crash.
inline void create_empty_init_fork(Relation index) {
    smgrcreate(RelationGetSmgr(index), INIT_FORKNUM, false);
    log_smgrcreate(file_id_of(index), INIT_FORKNUM);
    index->rd_indam->ambuildempty(index);
}

inline bool can_build_in_parallel(Relation index) {
#if PG_VERSION_NUM >= 170000
    return index->rd_indam->amcanbuildparallel;
#else
    return index->rd_rel->relam == BTREE_AM_OID;
#endif
}

inline IndexScanDesc begin_index_scan(Relation table, Relation index, Snapshot snapshot, int keys) {
#if PG_VERSION_NUM >= 180000
    return index_beginscan(table, index, snapshot, nullptr, keys, 0);
#else
    return index_beginscan(table, index, snapshot, keys, 0);
#endif
}

// Holds no buffer and knows of no spare page.
inline BulkInsertStateData bulk_insert_state(BufferAccessStrategy ring) {
    BulkInsertStateData state{};
    state.strategy = ring;
#if PG_VERSION_NUM >= 160000
    state.next_free = state.last_free = InvalidBlockNumber;
#endif
    return state;
}

// The transaction's own record, as opposed to this process's cached view of it.
inline bool transaction_skips_wal_for(Relation relation) {
#if PG_VERSION_NUM >= 160000
    return RelFileLocatorSkippingWAL(relation->rd_locator);
#else
    return RelFileNodeSkippingWAL(relation->rd_node);
#endif
}

inline void prepare_index_order(Relation index, bool descends, SortSupport column) {
#if PG_VERSION_NUM >= 180000
    PrepareSortSupportFromIndexRel(index, descends, column);
#else
    PrepareSortSupportFromIndexRel(index, descends ? BTGreaterStrategyNumber : BTLessStrategyNumber, column);
#endif
}

// The first page that could have an entry with this key. `access` is BT_READ or BT_WRITE.
inline Buffer lock_btree_leaf(Relation index, [[maybe_unused]] Relation table, BTScanInsert key, int access) {
    Buffer leaf = InvalidBuffer;
#if PG_VERSION_NUM >= 170000
    _bt_search(index, table, key, &leaf, access);
#elif PG_VERSION_NUM >= 160000
    _bt_search(index, table, key, &leaf, access, nullptr);
#else
    _bt_search(index, key, &leaf, access, nullptr);
#endif
    return leaf;
}

inline size_t largest_btree_entry([[maybe_unused]] Page page) {
#if PG_VERSION_NUM >= 180000
    return BTMaxItemSize;
#else
    return BTMaxItemSize(page);
#endif
}

}  // namespace braid::pg
