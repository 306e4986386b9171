#include "checks.hpp"

#include "tables.hpp"
#include "text.hpp"

#include <boost/test/unit_test.hpp>

using support::Connection;

namespace {

// A query for the leaves of a table, or the table itself if it is plain.
std::string leaves_of(const std::string& table) {
    return compose(
        "SELECT oid FROM pg_class WHERE relkind = 'r' "
        "AND oid IN (SELECT relid FROM pg_partition_tree('{}') UNION SELECT '{}')",
        table, table);
}

std::string heaps_of(const std::string& table) {
    return compose("SELECT unnest(array_remove(ARRAY[oid, reltoastrelid], 0::oid)) FROM pg_class WHERE oid IN ({})",
                   leaves_of(table));
}

std::string indexes_of(const std::string& table, const std::string& method) {
    return compose(
        "pg_index JOIN pg_class c ON c.oid = indexrelid JOIN pg_am am ON am.oid = relam "
        "WHERE amname = '{}' AND indrelid IN ({})",
        method, heaps_of(table));
}

void check_with_amcheck(Connection& db, const std::string& table) {
    const std::string corruption = result_text(db.exec(compose(
        "SELECT heap::regclass, msg FROM ({}) heaps (heap), public.verify_heapam(heap, check_toast => true) LIMIT 10",
        heaps_of(table))));
    BOOST_TEST(corruption == "");

    // These two report damage by raising an error.
    db.exec("SELECT public.bt_index_check(indexrelid, heapallindexed => true) FROM " + indexes_of(table, "btree"));
    if (db.major_version() >= 18) db.exec("SELECT public.gin_index_check(indexrelid) FROM " + indexes_of(table, "gin"));
}

void check_index_finds_every_row(Connection& db, const std::string& leaf, const IndexKind& kind) {
    const std::string by_index = compose(
        "SELECT count(*), sum(id) FROM (SELECT DISTINCT {} AS bucket FROM {}) buckets, "
        "LATERAL (SELECT id FROM {} WHERE ({}) {} OFFSET 0) found",
        kind.bucket, leaf, leaf, kind.key, kind.search);
    // The planner would rather read the whole of some covering btree than search the index under test.
    db.exec("SET enable_indexonlyscan = off; SET enable_seqscan = off");
    const std::string plan = result_text(db.exec("EXPLAIN (COSTS OFF) " + by_index));
    const std::string found = result_text(db.exec(by_index));
    db.exec("RESET enable_seqscan");
    const std::string stored = result_text(db.exec("SELECT count(*), sum(id) FROM " + leaf));
    db.exec("RESET enable_indexonlyscan");

    BOOST_TEST_CONTEXT(kind.method << " index on " << leaf) {
        BOOST_TEST(contains(plan, "Index Cond"), "the index was not searched:\n" << plan);
        BOOST_TEST(found == stored);
    }
}

void check_rows_fit_their_leaves(Connection& db, const std::string& table) {
    const std::string leaves = compose(
        "SELECT oid::regclass, pg_get_partition_constraintdef(oid) FROM ({}) leaves "
        "WHERE pg_relation_size(oid) > 0",
        leaves_of(table));
    for (const support::Row& leaf : db.exec(leaves).rows) {
        if (leaf[1].empty()) continue;
        const auto misplaced = db.integer(compose("SELECT count(*) FROM {} WHERE NOT ({})", leaf[0], leaf[1]));
        BOOST_TEST(misplaced == 0, misplaced << " rows do not belong in " << leaf[0]);
    }
}

}  // namespace

std::string result_text(const support::Outcome& outcome) {
    std::vector<std::string> lines;
    for (const support::Row& row : outcome.rows) lines.push_back(join(row, "|"));
    return join(lines, "\n");
}

std::string checksum(Connection& db, const std::string& relation) {
    return db.text(
        compose("SELECT count(*) || ' rows, hash ' || coalesce(sum(hashtextextended(r::text, 0)), 0) "
                "FROM {} r",
                relation));
}

std::int64_t count_rows(Connection& db, const std::string& relation) {
    return db.integer("SELECT count(*) FROM " + relation);
}

void check_workers_wrote(Connection& db, std::int64_t rows) {
    const support::Outcome last = db.exec("SELECT rows, worker_rows, fallback_reasons FROM braid.last_write()");
    BOOST_TEST_REQUIRE(last.rows.size() == 1u);
    const std::string& written = last.rows[0][0];
    const std::string& worker_rows = last.rows[0][1];
    const std::string& fallback_reasons = last.rows[0][2];
    BOOST_TEST(written == std::to_string(rows));
    BOOST_TEST(std::stoll(worker_rows) > 0);
    BOOST_TEST(fallback_reasons == "{}");
}

void check_fell_back(Connection& db) {
    BOOST_TEST(db.integer("SELECT worker_rows FROM braid.last_write()") == 0);
    BOOST_TEST(db.integer("SELECT cardinality(fallback_reasons) FROM braid.last_write()") > 0);
}

void load_in_parallel(Connection& db, const std::string& insert, std::int64_t rows) {
    BOOST_TEST_CONTEXT(insert) {
        BOOST_TEST(db.exec(insert).tag == compose("INSERT 0 {}", rows));
        check_workers_wrote(db, rows);
    }
}

void check_integrity(Connection& db, const std::string& table) {
    check_with_amcheck(db, table);
    check_rows_fit_their_leaves(db, table);
    for (const IndexKind& kind : index_kinds()) {
        const std::string leaves = compose(
            "SELECT DISTINCT indrelid::regclass FROM {} AND indexprs IS NOT NULL "
            "AND pg_relation_size(indrelid) > 0",
            indexes_of(table, kind.method));
        for (const std::string& leaf : db.column(leaves)) check_index_finds_every_row(db, leaf, kind);
    }
}

void check_holds(Connection& db, const std::string& table, const std::string& expected) {
    BOOST_TEST(checksum(db, table) == checksum(db, expected));
    check_integrity(db, table);
}

std::int64_t last_writers(Connection& db) { return db.integer("SELECT writers FROM braid.last_write()"); }

std::int64_t last_writers(Connection& db, const std::string& partition) {
    return db.integer(
        compose("SELECT writers FROM braid.last_write_partitions() WHERE partition = '{}'::regclass", partition));
}
