#pragma once

#include "braid/pg/server.hpp"
#include "braid/write/plan/write_plan.hpp"

namespace braid::write {

struct PartitionReport {
    Oid oid;
    uint64 rows;
    policy::WriterSet writers;
};

// Sorts in place and adds up the entries for each partition. Returns the part that remains.
std::span<PartitionReport> merge_by_partition(std::span<PartitionReport> reports);

// What a write did, for EXPLAIN ANALYZE and the session's records.
struct WriteReport {
    bool is_bulk = false;
    List* fallback_reasons = NIL;  // of C strings
    bool has_announced_fallback = false;
    bool wanted_workers = false;
    WhyOneWriter why_one_writer = WhyOneWriter::HasMore;
    std::span<PartitionReport> partitions;  // those that got rows, in OID order
    int writers_launched = 1;
    std::array<uint64, policy::kMaxWriters> rows_per_writer{};
    uint64 rounds = 0;
    uint64 rebalances = 0;
    uint64 waits = 0;
    uint64 peak_buffered_bytes = 0;
    BufferUsage worker_buffers{};
    WalUsage worker_wal{};

    [[nodiscard]] uint64 worker_rows() const;
    // The processes that wrote some of the statement's `rows`, and at least one.
    [[nodiscard]] int writers(uint64 rows) const;
    void merge_partitions(std::span<const PartitionReport> more);
    // Adds a further part of the same statement.
    void add(const WriteReport& part);
};

}  // namespace braid::write
