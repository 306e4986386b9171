#pragma once

#include "braid/buffer/packed_row.hpp"
#include "braid/exchange/distinct_rows.hpp"
#include "braid/exchange/first_rows.hpp"
#include "braid/exchange/piece_store.hpp"
#include "braid/exchange/spreader.hpp"
#include "braid/pg/custom_node.hpp"
#include "braid/policy/bucket_schedule.hpp"

namespace braid::exchange {

// What the last run did, for EXPLAIN ANALYZE.
struct ExchangeReport {
    uint64 least_bucket_rows;
    uint64 most_bucket_rows;
    uint64 least_participant_rows;
    uint64 most_participant_rows;
    uint64 peak_memory_bytes;
    uint64 spilled_bytes;
    uint64 split_buckets;
    bool is_bypassed;
};

// BraidExchange. The BucketLoop above has it spread its input over the buckets, and later points it at one bucket
// at a time, whose rows it returns.
struct ExchangeNode {
    static constexpr const char* kName = "BraidExchange";
    using Methods = pg::CustomNode<ExchangeNode>;

    struct Key {
        ExprState* value;
        AttrNumber column;  // if the value is just that
        FmgrInfo hash;
        Oid collation;
    };

    // In custom_private.
    enum Field {
        kHashFunctions,
        kCollations,
        kNullMatchesNothing,
        kBuckets,
        kDropsDuplicates,
        kGroupColumns,
        kIgnoresDuplicates,
        kMayBeBypassed,
        kCopies,
        kSerialColumn
    };

    CustomScanState scan;
    std::span<Key> keys;
    bool null_matches_nothing;
    uint32 next_for_null;
    const ExchangeReport* report;

    PieceStore* store;
    ShareTable table;
    policy::BucketJob job;
    bool reads_every_bucket;
    bool has_begun_bucket;
    int writer;  // whose pieces it is reading
    uint32 pieces_seen;
    PiecePlace next_piece;
    std::span<char> unread;
    StringInfoData scratch;
    buffer::RowPacker packer;
    DistinctRows* distinct;  // null unless it drops duplicates
    FirstRows* first;        // null unless only each group's first rows are wanted
    TupleTableSlot* row;

    std::span<char> sampled;  // packed rows that come before the rest of the source's
    bool source_has_begun;
    bool source_has_ended;
    bool is_bypassed;  // it returns the source's rows as they come

    void begin(EState* estate, int flags);
    TupleTableSlot* next();
    void rescan();
    void end() const { ExecEndNode(source()); }
    void explain(List* ancestors, ExplainState* output) const;

    [[nodiscard]] PlanState* source() const { return outerPlanState(this); }
    [[nodiscard]] const List* fields() const { return castNode(CustomScan, scan.ss.ps.plan)->custom_private; }
    [[nodiscard]] uint32 buckets() const { return intVal(list_nth(fields(), kBuckets)); }

    // Tells it of a sort that takes its rows as they are.
    void feed(const Sort* sort);
    // Reads the first rows into the current memory context, and tells whether most of them repeat a key.
    bool sample();
    // Runs the source to its end. Returns the bytes of buffer that it used.
    size_t spread(int participant);
    void open(const policy::BucketJob& next_job);
    void open_every_bucket();
    void forget_run();

    // Null at the end.
    TupleTableSlot* next_input();
    // The same, in `row`.
    TupleTableSlot* pass_on();
    void spread_copies(Spreader* spreader, TupleTableSlot* input, int64 serial);
    [[nodiscard]] bool has(Field flag) const { return boolVal(list_nth(fields(), flag)); }

    // Nothing for a key that matches no other.
    std::optional<uint32> hash_of(TupleTableSlot* input);
    uint32 bucket_for(TupleTableSlot* input);
    [[nodiscard]] uint64 rows_in_bucket() const;
    void rewind();
    bool load_rows();
    bool load_next_piece();
    bool load_distinct_rows();
    bool load_first_rows();
};

// The foot of the plan that a BraidBuckets runs if its exchange is bypassed. It returns that exchange's input.
struct BypassNode {
    static constexpr const char* kName = "BraidBypass";
    using Methods = pg::CustomNode<BypassNode>;

    CustomScanState scan;
    ExchangeNode* exchange;

    void begin(EState* /*estate*/, int /*flags*/) { scan.ss.ps.resultops = &TTSOpsVirtual; }
    [[nodiscard]] TupleTableSlot* next() const { return exchange->pass_on(); }
    void rescan() {}
    void end() {}
};

void explain_report(const ExchangeReport& report, uint32 buckets, ExplainState* output);

}  // namespace braid::exchange
