#include "generated/sessions.hpp"

Surrounded::Surrounded() : shared_(connect()) {
    stop_forcing(db);
    db.exec(compose(
        "DROP ROLE IF EXISTS {}; CREATE ROLE {} IN ROLE pg_read_all_data, pg_write_all_data, pg_read_server_files, "
        "pg_execute_server_program; CREATE UNLOGGED TABLE earlier (n int)",
        generator::loader_role, generator::loader_role));
    // Setups evaluate defaults that read these, and DISCARD ALL leaves them defined.
    db.exec("SET app.tenant = ''; SET app.lapsed = ''");
}

// Roles belong to the cluster. After a crash there is no session to drop this one, and the cluster goes too.
Surrounded::~Surrounded() { PQclear(PQexec(db.handle(), compose("DROP ROLE {}", generator::loader_role).c_str())); }

Connection& Surrounded::open_session(const generator::Surroundings& around, bool on_braid) {
    Connection& session = around.forced ? shared_ : own_.emplace(connect());
    if (around.forced) session.exec("DISCARD ALL");
    run_all(session, around.history);
    if (on_braid) {
        run_all(session, around.earlier_loads);
        for (const std::string& failure : around.failures)
            BOOST_TEST(!session.try_exec(failure).ok(), failure << " passed");
    } else {
        session.exec("SET braid.enable_write = off; SET braid.enable_append = off; SET braid.enable_exchange = off");
    }
    run_all(session, around.defaults);
    return session;
}

void run_all(Connection& db, const generator::Statements& statements) {
    for (const std::string& statement : statements) db.exec(statement);
}

void lift_restrictions(Connection& db) {
    db.exec("RESET SESSION AUTHORIZATION; RESET ROLE; RESET temp_file_limit; RESET jit");
}

void run_described(const std::string& description, const std::function<void()>& work) {
    BOOST_TEST_CONTEXT(description) {
        // Caught here, because the context is gone by the time an exception reaches the runner.
        try {
            work();
        } catch (const std::runtime_error& error) {
            BOOST_FAIL(error.what());
        }
    }
}

void WorkerShare::count(bool had_workers) {
    ++cases_;
    with_workers_ += had_workers ? 1 : 0;
}

void WorkerShare::count_load(const generator::Surroundings& around, std::int64_t worker_rows) {
    if (!around.allows_writing_workers())
        BOOST_TEST(worker_rows == 0);
    else if (around.counts_on_workers)
        count(worker_rows > 0);
}

void WorkerShare::check(const std::string& what) const {
    const std::string tally = compose("workers took part in {} of {} {}", with_workers_, cases_, what);
    BOOST_TEST_MESSAGE(tally);
    BOOST_TEST(with_workers_ >= cases_ / 3, tally);
}
