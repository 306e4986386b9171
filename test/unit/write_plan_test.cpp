#include "braid/write/plan/write_plan.hpp"

#include <boost/test/unit_test.hpp>
#include <set>
#include <string>

using namespace braid::write;
using braid::policy::Access;
using braid::policy::LeaderRole;
using braid::policy::Routing;

namespace {

constexpr size_t megabyte = 1024 * 1024;

// An INSERT from a partial source into one plain table, on default settings.
struct Defaults {
    Defaults() {
        facts.source = SourceKind::Partial;
        facts.source_tables = 2;
        facts.leaves = {&leaf, 1};
    }

    WritePlan plan() const { return WritePlan::decide(facts, resources).value(); }
    std::string described() const { return plan().describe().data(); }

    bool needs_stock_source() {
        const SourceKind asked = std::exchange(facts.source, SourceKind::Stock);
        BOOST_TEST(WritePlan::decide(facts, resources).has_value());
        facts.source = asked;
        return !WritePlan::decide(facts, resources);
    }

    LeafFacts leaf{};
    WriteFacts facts{};
    Resources resources{.writers = 3,
                        .gather_workers = 2,
                        .routing = Routing::Adaptive,
                        .leader_participates = true,
                        .forced = false,
                        .write_mem = 32 * megabyte,
                        .shared_allowance = 1024 * megabyte,
                        .buffer_cache_bytes = 128 * megabyte,
                        .lock_table_size = 6400};
};

}  // namespace

BOOST_FIXTURE_TEST_SUITE(write_plan, Defaults)

BOOST_AUTO_TEST_CASE(workers_start_by_what_is_known_of_the_size) {
    BOOST_TEST(described() == "partial source, append, 3 writers that start at once");
    BOOST_TEST((plan().leader_role == LeaderRole::Owner));
    facts.source = SourceKind::Stock;
    BOOST_TEST(described() == "stock source, append, 3 writers that start when behind");
    BOOST_TEST((plan().leader_role == LeaderRole::Helper));
    facts.known_large = true;
    BOOST_TEST((plan().worker_start == WorkerStart::AtOnce));
    resources.leader_participates = false;
    BOOST_TEST((plan().worker_start == WorkerStart::Together && plan().leader_role == LeaderRole::Abstain));
}

BOOST_AUTO_TEST_CASE(work_for_the_leader_needs_the_stock_source) {
    for (bool LeaderWork::*step : {&LeaderWork::before_rows, &LeaderWork::after_rows, &LeaderWork::keeps_order}) {
        facts.work = {};
        facts.work.*step = true;
        BOOST_TEST(needs_stock_source());
    }
    facts.source = SourceKind::Stock;
    BOOST_TEST(described().ends_with("in rounds"));
}

BOOST_AUTO_TEST_CASE(brin_index_allows_a_gather_but_no_partial_source) {
    leaf.has_brin_index = true;
    BOOST_TEST(needs_stock_source());
    facts.source = SourceKind::Gathered;
    BOOST_TEST(!needs_stock_source());
}

BOOST_AUTO_TEST_CASE(parallel_source_must_leave_room_for_others) {
    facts.source_tables = 1066;
    BOOST_TEST(!needs_stock_source());
    facts.source_tables = 1067;
    BOOST_TEST(needs_stock_source());
    facts.source_tables = 1;
    facts.source_hash_bytes = 2 * resources.shared_allowance + 1;
    BOOST_TEST(needs_stock_source());
}

BOOST_AUTO_TEST_CASE(conflicts_need_one_producer_and_keep_their_indexes_current) {
    leaf.has_indexes = leaf.allows_sorted_runs = true;
    BOOST_TEST((plan().uses_sorted_runs() && plan().builds_reload_indexes && !plan().is_attempt()));
    facts.applier = ApplierKind::Conflicts;
    BOOST_TEST(needs_stock_source());
    facts.source = SourceKind::Stock;
    BOOST_TEST(described() ==
               "stock source, conflicts, 3 writers that start when behind, sorted index runs, in rounds");
    BOOST_TEST((!plan().builds_reload_indexes && plan().is_attempt()));
}

BOOST_AUTO_TEST_CASE(change_divides_a_leaf_among_more_lanes_than_writers) {
    facts.applier = ApplierKind::Modify;
    const auto lanes_in_use = [&] {
        std::set<braid::policy::LaneId> lanes;
        for (uint32_t key = 0; key < 100; ++key) lanes.insert(plan().lane_for(facts.leaves, 0, key));
        BOOST_TEST((*lanes.begin() > 0 && std::cmp_less(*lanes.rbegin(), plan().lanes_for(1))));
        return lanes.size();
    };
    BOOST_TEST(lanes_in_use() == 6U);
    leaf.access = Access::OneWriter;
    BOOST_TEST(lanes_in_use() == 1U);
}

BOOST_AUTO_TEST_CASE(leader_writes_alone_when_shared_memory_is_short) {
    resources.shared_allowance = kLeastSharedAllowance;
    BOOST_TEST(plan().writers == 3);
    --resources.shared_allowance;
    BOOST_TEST(
        (plan().writers == 1 && plan().why_one_writer == WhyOneWriter::SharedMemory && plan().memory.headroom == 0));
}

BOOST_AUTO_TEST_CASE(leader_writes_a_temporary_table_alone) {
    leaf.is_temporary = true;
    BOOST_TEST((plan().writers == 1 && plan().why_one_writer == WhyOneWriter::TemporaryTable));
}

BOOST_AUTO_TEST_CASE(shares_of_memory_keep_within_every_cap) {
    leaf.has_indexes = true;
    for (int choice = 0; choice < 16 * 3 * 3 * 3; ++choice) {
        facts.is_copy = (choice & 1) != 0;
        leaf.allows_sorted_runs = (choice & 2) != 0;
        facts.source = (choice & 4) != 0 ? SourceKind::Partial : SourceKind::Stock;
        facts.work.after_rows = (choice & 12) == 8;
        resources.writers = std::array{1, 3, 64}[choice / 16 % 3];
        resources.write_mem = std::array{1, 32, 1024}[choice / 48 % 3] * megabyte;
        resources.shared_allowance = std::array{1, 4, 4096}[choice / 144] * megabyte;

        const MemoryShares memory = plan().memory;
        const size_t writers = plan().writers;
        const size_t shared = memory.queue_bytes + memory.backlog_bytes + 2 * memory.round_bytes +
                              memory.line_log_bytes + memory.chunk_bytes;
        const size_t producers = facts.source == SourceKind::Partial ? writers : 1;
        BOOST_TEST(shared <= resources.shared_allowance);
        BOOST_TEST(shared + producers * memory.bytes_per_producer + writers * memory.sort_bytes <= resources.write_mem);
        BOOST_TEST(writers * memory.ring_bytes <= resources.buffer_cache_bytes / 8);
        BOOST_TEST((memory.ring_bytes > 0) == facts.is_copy);
        BOOST_TEST((memory.batch_weight > 0 && memory.largest_buffered_row <= memory.bytes_per_producer / 2));
    }
}

BOOST_AUTO_TEST_SUITE_END()
