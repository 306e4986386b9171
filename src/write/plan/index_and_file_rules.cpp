// The part of the survey that decides who may write a leaf at once: by its indexes, and by the files that are new in
// this transaction.

#include "braid/pg/catalog.hpp"
#include "braid/pg/nodes.hpp"
#include "braid/write/plan/index_upkeep.hpp"
#include "braid/write/plan/target_survey.hpp"

namespace braid::write {
namespace {

using policy::Access;

bool is_built_in_index_method(Oid method) {
    constexpr std::array<Oid, 6> kMethods{BTREE_AM_OID,  HASH_AM_OID, GIST_AM_OID,
                                          SPGIST_AM_OID, GIN_AM_OID,  BRIN_AM_OID};
    return std::ranges::find(kMethods, method) != kMethods.end();
}

// The index that the user made: the topmost one, on the target or below it, that a partition's index belongs to.
Oid index_as_created(Oid index, Oid target) {
    for (const Oid parent : pg::each<Oid>(get_partition_ancestors(index))) {
        if (IndexGetRelation(index, true) == target) {
            break;
        }
        index = parent;
    }
    return index;
}

}  // namespace

// An index that is not ready counts too: a concurrent build can make it ready during the load.
void TargetSurvey::check_index(HeapTuple row, TupleDesc descriptor, LeafFacts* facts) {
    const auto* index = reinterpret_cast<Form_pg_index>(GETSTRUCT(row));
    const CodeJudge::User user{RelationRelationId, index->indexrelid};
    bool is_leaders =
        needs_leader(pg::oids_in(pg::column_of(row, descriptor, Anum_pg_index_indclass)), CodePlace::Index, user);
    for (const AttrNumber column : {Anum_pg_index_indexprs, Anum_pg_index_indpred}) {
        Node* expression = pg::stored_expression(pg::column_of(row, descriptor, column));
        is_leaders = judge_.check_expression(expression, CodePlace::Index, user).leader || is_leaders;
    }
    pg::with_cached_row<Form_pg_class>(RELOID, index->indexrelid, [&](HeapTuple class_row, Form_pg_class form) {
        if (!is_built_in_index_method(form->relam)) {
            // It may rely on page locks, on its own process's memory, or on callbacks at the end of the transaction.
            is_leaders = true;
            if (const std::optional<Oid> named = index_to_name(form->oid)) {
                blockers_->add_narrowing(
                    pg::describe_relation(*named),
                    "has an access method that is not built in, so the leader alone adds its entries",
                    "Create the index after the load.");
            }
        } else if (form->relam == GIN_AM_OID) {
            gin_indexes_ = lappend_oid(gin_indexes_, form->oid);
            has_unfinished_gin_ = has_unfinished_gin_ || !index->indisvalid || !index->indisready;
        }
        facts->has_brin_index = facts->has_brin_index || form->relam == BRIN_AM_OID;
        check_file(class_row, facts);
    });
    if (is_leaders) {
        work_.after_rows = true;
        leaders_indexes_ = lappend_oid(leaders_indexes_, index->indexrelid);
    }
}

// After check_index() for all of a leaf's indexes.
void TargetSurvey::check_pending_lists(LeafFacts* facts) {
    const bool all_take_runs = !std::exchange(has_unfinished_gin_, false) && facts->allows_sorted_runs &&
                               std::cmp_less_equal(list_length(gin_indexes_), kMostSortedIndexes);
    for (const Oid index : pg::each<Oid>(std::exchange(gin_indexes_, NIL))) {
        if (all_take_runs || !has_pending_list(index)) {
            continue;
        }
        facts->access = Access::OneWriter;
        if (const std::optional<Oid> named = index_to_name(index)) {
            blockers_->add_narrowing(
                pg::describe_relation(*named),
                "needs its pending list in this statement, so its table takes one writer at a time",
                "Create the index after the load, or with fastupdate = off.");
        }
    }
}

std::optional<Oid> TargetSurvey::index_to_name(Oid index) {
    const Oid created = index_as_created(index, target_);
    return blockers_->first_mention(psprintf("index %u", created)) ? std::optional(created) : std::nullopt;
}

// The rules for a file that is new in this transaction, which only the leader's relation cache knows about.
void TargetSurvey::check_file(HeapTuple class_row, LeafFacts* facts) {
    if (!facts->is_temporary && !TransactionIdIsCurrentTransactionId(HeapTupleHeaderGetRawXmin(class_row->t_data))) {
        return;
    }
    const auto* form = reinterpret_cast<Form_pg_class>(GETSTRUCT(class_row));
    Relation relation = RelationIdGetRelation(form->oid);
    const bool skips_wal = RelationIsPermanent(relation) && !RelationNeedsWAL(relation);
    const bool leader_skips_extension_lock = !facts->is_temporary && RELATION_IS_LOCAL(relation) &&
                                             (!pg::kOnlyBrinSkipsExtensionLock || form->relam == BRIN_AM_OID);
    if (form->oid == facts->oid) {
        // A load that fails can have logged pages that it never wrote. Its file must not outlive that error.
        const bool is_new =
            RelationNeedsWAL(relation) ? pg::has_new_file_in_this_subtransaction(relation) : pg::has_new_file(relation);
        facts->has_new_file = pg::has_new_file(relation);
        facts->has_private_file = is_new || (relation->rd_islocaltemp && RelationGetNumberOfBlocks(relation) == 0);
    }
    RelationClose(relation);

    if (form->relam == GIST_AM_OID && skips_wal) {
        // Without WAL, the stand-in LSNs that order page splits come from each process's own memory.
        if (const std::optional<Oid> named = index_to_name(form->oid)) {
            blockers_->add_narrowing(
                pg::describe_relation(*named),
                "is written without WAL in this transaction, so its table takes one writer at a time",
                "Create the index after the load.");
        }
        facts->access = Access::OneWriter;
    }
    if (leader_skips_extension_lock && facts->has_private_file && form->relkind != RELKIND_INDEX) {
        facts->is_extended_without_lock = true;
    } else if (leader_skips_extension_lock) {
        if (blockers_->first_mention("new in this transaction")) {
            blockers_->add_narrowing(pg::describe_relation(form->oid),
                                     "is new in this transaction, so the leader does not write beside the workers",
                                     "Allow one more writer with braid.max_writers.");
        }
        facts->access = std::max(facts->access, Access::LeaderAlone);
        facts->allows_sorted_runs =
            facts->allows_sorted_runs && form->relam != BTREE_AM_OID && form->relam != GIN_AM_OID;
    }
}

}  // namespace braid::write
