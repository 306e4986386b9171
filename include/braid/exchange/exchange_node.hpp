#pragma once

#include "braid/buffer/packed_row.hpp"
#include "braid/exchange/distinct_rows.hpp"
#include "braid/exchange/first_rows.hpp"
#include "braid/exchange/piece_store.hpp"
#include "braid/pg/custom_node.hpp"
#include "braid/policy/bucket_schedule.hpp"

namespace braid::exchange {

// What one participant has put into one bucket.
struct BucketShare {
    PiecePlace last_piece;
    uint64 rows;
    uint64 bytes;
};

// One input's shares: a row of buckets for each participant.
struct ShareTable {
    BucketShare* shares;
    uint32 buckets;
    int participants;

    [[nodiscard]] BucketShare& at(int participant, uint32 bucket) const {
        return shares[participant * buckets + bucket];
    }
};

// What the last run did, for EXPLAIN ANALYZE.
struct ExchangeReport {
    uint64 least_bucket_rows;
    uint64 most_bucket_rows;
    uint64 least_participant_rows;
    uint64 most_participant_rows;
    uint64 peak_memory_bytes;
    uint64 spilled_bytes;
    uint64 split_buckets;
};

// How much memory one participant's bucket buffers take.
size_t buffer_bytes();

// BraidExchange. The BucketLoop above has it spread its input over the buckets, and later points it at one bucket
// at a time, whose rows it returns.
struct ExchangeNode {
    static constexpr const char* kName = "BraidExchange";
    using Methods = pg::CustomNode<ExchangeNode>;

    struct Key {
        ExprState* value;
        FmgrInfo hash;
        Oid collation;
    };

    // In custom_private.
    enum Field { kHashFunctions, kCollations, kNullMatchesNothing, kBuckets, kDropsDuplicates, kGroupColumns };

    CustomScanState scan;
    std::span<Key> keys;
    bool null_matches_nothing;
    uint32 next_for_null;
    const ExchangeReport* report;

    PieceStore* store;
    ShareTable table;
    policy::BucketJob job;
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
    // Runs the source to its end. Returns the bytes of buffer that it used.
    size_t spread(int participant);
    void open(const policy::BucketJob& next_job);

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

void explain_report(const ExchangeReport& report, uint32 buckets, ExplainState* output);

}  // namespace braid::exchange
