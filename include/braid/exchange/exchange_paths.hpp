#pragma once

#include "braid/pg/server.hpp"

// The parts from which paths with an exchange are built. Between an exchange and its loop, a path's rows and costs are
// those of one bucket, on top of the cost of filling all buckets.
namespace braid::exchange {

struct Keys {
    List* values = NIL;
    List* hash_functions = NIL;
    List* collations = NIL;
    bool null_matches_nothing = false;
    bool drops_duplicates = false;    // of whole rows, which must be equal only if their bytes are
    bool ignores_duplicates = false;  // so it may drop some, if it need not drop all
    bool may_be_bypassed = false;     // see BucketLoop
    // If any: it stores each row once for each of these lists, with NULL in the columns that the list has, counted from
    // 0.
    List* copies = NIL;
    int serial_column = -1;  // a bigint in which those copies get a number that no other row has
    // Unless 0, only the first rows of each group are wanted, and so many keys of the sort above make the group.
    int group_columns = 0;

    void add(Node* value, Oid hash_function, Oid collation);
    // Adds the value if its equality has a hash function.
    void add_if_hashable(Node* value, const SortGroupClause* clause);
    static Keys of_clauses(const List* clauses, List* target_list);
    static Keys of_columns(const List* clauses, const PathTarget* target);
};

// How the rows of some partial paths will be divided.
struct Division {
    uint32 buckets;
    double filled_buckets;
    double busiest_share;  // of the rows, for the participant that gets most

    static Division of(PlannerInfo* root, const Path* input, const Keys& keys, double more_bytes = 0);
    // For keys that have no statistics.
    static Division even(const Path* input, double more_bytes = 0);

    [[nodiscard]] double passes() const { return filled_buckets * busiest_share; }
};

// The cheapest partial path, if any.
Path* partial_input(const RelOptInfo* rel);
double total_rows(const Path* partial);
double total_bytes(const Path* partial);

// A smaller hash table stays in the processor's cache, where the server's own steps do well.
constexpr double kCacheBytes = 32 * 1024 * 1024;
// What the server spends on so many rows in a hash table of that size, and does not charge for.
Cost cost_of_cache_misses(double rows, double table_bytes);

// Whether the server's planner may drop the expressions from one process into another.
bool is_fit_for_workers(PlannerInfo* root, const void* expressions);

Path* make_exchange_path(Path* input, const Keys& keys, const Division& division);
// `filling_cost` is that of the exchanges at the foot of `body`.
Path* make_loop_path(RelOptInfo* rel, Path* body, Cost filling_cost, const Division& division);
// Gives the loop a plan to run if its exchange is bypassed. That plan's foot is a make_bypass_path() of the same input.
void add_second_plan(Path* loop, Path* body);
Path* make_bypass_path(const Path* input);

// A clause on the type's own equality.
SortGroupClause* clause_for(Oid type, Index reference);
// The same for a new column of `target`, which it adds.
SortGroupClause* add_key_column(PlannerInfo* root, PathTarget* target, Expr* value);

Node* column_for(const SortGroupClause* clause, const PathTarget* target);

// Whether the values in these columns are equal only if their bytes are.
bool are_equal_by_bytes(const PathTarget* target, List* clauses);

// Has the planner send workers the parameters of expressions that it does not know they run.
void declare_parameters(Path* loop, Node* expressions);
Path* make_totals_path(RelOptInfo* rel, Path* final_aggregate);
Path* make_gather_path(PlannerInfo* root, RelOptInfo* rel, Path* partial, double rows);
// Offers a partial path for an upper relation, alone and under a Gather.
void offer(PlannerInfo* root, RelOptInfo* rel, Path* partial, double rows);

void add_grouping_paths(PlannerInfo* root, RelOptInfo* input, RelOptInfo* output, const GroupPathExtraData* extra);
void add_set_operation_paths(PlannerInfo* root, RelOptInfo* output);
void add_distinct_paths(PlannerInfo* root, RelOptInfo* input, RelOptInfo* output);
void add_window_paths(PlannerInfo* root, RelOptInfo* input, RelOptInfo* output);
void add_join_paths(PlannerInfo* root, RelOptInfo* join, RelOptInfo* outer, RelOptInfo* inner, JoinType type,
                    JoinPathExtraData* extra);

void install_exchange();

}  // namespace braid::exchange
