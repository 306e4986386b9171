// What the backfill tests share: a source `s`, a target `t` with no key, and a job named `j`.
#pragma once

#include "checks.hpp"
#include "fixture.hpp"

template <typename Base = Server>
struct Backfilling : Base {
    using Base::Base;
    using Base::db;

    void create_tables(int rows) {
        stop_forcing(db);
        db.exec(compose(R"(
            CREATE TABLE s (id bigint PRIMARY KEY, v text);
            INSERT INTO s SELECT g, md5(g::text) FROM generate_series(1, {}) g;
            CREATE TABLE t (v text, id bigint);
            ANALYZE s)",
                        rows));
    }

    void create_copy_job(int rows, int batch_rows) {
        create_tables(rows);
        db.exec(compose("SELECT braid.backfill_create('j'), braid.backfill_add('j', 's', 't', batch_rows => {})",
                        batch_rows));
    }

    void start(const std::string& arguments = "workers => 2") { call("start", arguments); }
    void set(const std::string& arguments) { call("set", arguments); }
    void call(const std::string& verb, const std::string& arguments = "") {
        db.exec(compose("SELECT braid.backfill_{}('j'{}{})", verb, arguments.empty() ? "" : ", ", arguments));
    }
    Outcome wait() { return db.try_exec("CALL braid.backfill_wait('j')"); }

    std::string progress(const std::string& column, const std::string& source = "s") {
        return db.text(compose("SELECT {} FROM braid.backfill_progress WHERE source = '{}'::regclass", column, source));
    }
    void wait_for(const std::string& condition) {
        wait_until(condition, [&] {
            return db.boolean(compose("SELECT bool_or({}) IS TRUE FROM braid.backfill_progress", condition));
        });
    }

    void finish_copy() {
        const Outcome outcome = wait();
        BOOST_REQUIRE_MESSAGE(outcome.ok(), outcome.message);
        BOOST_TEST(checksum(db, "(SELECT id, v FROM t)") == checksum(db, "(SELECT id, v FROM s)"));
        BOOST_TEST(progress("rows_done") == std::to_string(count_rows(db, "s")));
    }
};

inline const std::string backfill_workers = "pg_stat_activity WHERE backend_type = 'pg_braid backfill'";
