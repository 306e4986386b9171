#include "generated/surroundings.hpp"

#include "fixtures/text.hpp"

namespace generator {
namespace {

// The section sign is not ASCII, and every client encoding here has it.
const char* const set_tenant = "SET app.tenant = U&'\\00A7 12'";

// Afterwards the setting reads as an empty string, where a new session has none.
const char* const lapsed_settings[] = {
    "SET app.lapsed = 'earlier'; RESET app.lapsed",
    "BEGIN; SET LOCAL app.lapsed = 'earlier'; COMMIT",
    "BEGIN; SELECT set_config('app.lapsed', 'earlier', false); ROLLBACK",
};

const char* const loads[] = {
    "TRUNCATE public.earlier; INSERT INTO public.earlier SELECT generate_series(1, 50000)",
    "TRUNCATE public.earlier; COPY public.earlier FROM PROGRAM 'seq -f %0100.0f 11000'",
};

const char* const failures[] = {
    "INSERT INTO public.earlier SELECT 1 / (n - 9000) FROM generate_series(1, 50000) n",
    "COPY public.earlier FROM PROGRAM 'seq -f %0100.0f 11000; echo bad'",
    "SELECT FROM no_such_table",
};

void add_history(Random& random, Surroundings& around) {
    around.history.push_back(random.pick(lapsed_settings));
    if (random.percent(40))
        around.history.push_back("CREATE TEMP TABLE leftover AS SELECT generate_series(1, 100) AS n");
    for (const char* load : loads) {
        if (random.percent(40)) around.earlier_loads.push_back(load);
    }
    if (random.percent(60)) around.failures.push_back(random.pick(failures));
}

void add_transaction_modes(Random& random, Surroundings& around) {
    const auto draw_level = [&]() -> std::string {
        return random.pick({"READ COMMITTED", "READ UNCOMMITTED", "REPEATABLE READ", "SERIALIZABLE", "SERIALIZABLE"});
    };
    if (random.percent(30))
        around.defaults.push_back(compose("SET default_transaction_isolation = '{}'", draw_level()));
    if (random.percent(30)) around.modes += " ISOLATION LEVEL " + draw_level();
    if (random.percent(15)) {
        around.defaults.push_back("SET default_transaction_read_only = on");
        around.modes += " READ WRITE";
    }
}

}  // namespace

std::string script_of(const Statements& statements) {
    std::string text;
    for (const std::string& statement : statements) text += statement + ";\n";
    return text;
}

Statements Surroundings::last_settings() const {
    Statements all{
        compose("SET braid.force = {}; SET braid.max_writers = {}; SET max_parallel_workers = {}; "
                "SET max_parallel_workers_per_gather = {}; SET parallel_leader_participation = {}",
                forced, max_writers, worker_pool, workers_per_gather, leader_participates)};
    all.insert(all.end(), settings.begin(), settings.end());
    if (!client_encoding.empty()) all.push_back("SET client_encoding = " + client_encoding);
    if (!temp_file_limit.empty()) all.push_back(compose("SET temp_file_limit = '{}'", temp_file_limit));
    if (!become.empty()) all.push_back(compose("SET {} {}", become, loader_role));
    return all;
}

std::string Surroundings::opening_script() const {
    return script_of(history) + script_of(earlier_loads) + script_of(failures) + script_of(defaults);
}

bool Surroundings::allows_writing_workers() const {
    const int writers = max_writers > 0 ? max_writers : workers_per_gather + 1;
    return writers > 1 && worker_pool > 0;
}

std::string Surroundings::session_value(Random& random) const {
    return random.pick({
        "current_setting('app.tenant', true)",
        "current_setting('app.lapsed', true)",
        history.empty() ? "current_setting('app.tenant')" : "current_setting('app.lapsed')",
        "current_setting('transaction_isolation')",
        "current_setting('transaction_read_only')",
        "current_setting('client_encoding')",
        "pg_client_encoding()::text",
        "current_user || ' ' || session_user",
    });
}

bool Surroundings::lift_limit_that_caused(const std::string& sqlstate) {
    if (sqlstate != "53400" || temp_file_limit.empty()) return false;
    temp_file_limit.clear();
    return true;
}

Surroundings forced_surroundings(Random& random) {
    Surroundings around;
    around.forced = true;
    around.max_writers = random.pick({1, 2, 2, 3, 3, 4, 4, 6});
    around.leader_participates = random.percent(75);
    around.defaults.push_back(set_tenant);
    return around;
}

Surroundings unforced_surroundings(Random& random) {
    Surroundings around;
    // The defaults come most often.
    around.max_writers = random.pick({0, 0, 0, 1, 2, 2, 8});
    around.workers_per_gather = random.pick({0, 1, 2, 2, 2, 2, 8});
    around.worker_pool = random.pick({0, 1, 2, 8, 8, 8, 8});
    around.leader_participates = random.percent(75);
    around.defaults.push_back(set_tenant);
    if (random.percent(50)) add_history(random, around);
    add_transaction_modes(random, around);
    if (random.percent(12)) {
        // Optimising would take seconds.
        around.settings.push_back(
            "SET jit = on; SET jit_above_cost = 10; SET jit_inline_above_cost = -1; SET jit_optimize_above_cost = -1");
    }
    if (random.percent(30)) {
        around.settings.push_back(
            compose("SET work_mem = '{}'; SET maintenance_work_mem = '1MB'", random.pick({"64kB", "256kB"})));
    }
    if (random.percent(30)) around.client_encoding = random.pick({"LATIN1", "WIN1252", "EUC_JP", "SJIS", "SQL_ASCII"});
    if (random.percent(20)) around.temp_file_limit = random.pick({"0", "1MB", "64MB"});
    if (random.percent(30)) around.become = random.pick({"ROLE", "SESSION AUTHORIZATION"});
    return around;
}

Surroundings load_surroundings(Random& random, std::uint64_t seed) {
    if (is_forced(seed)) return forced_surroundings(random);
    Surroundings around = unforced_surroundings(random);
    if (seed % 4 == 0) {
        around.counts_on_workers = true;
        around.leader_participates = false;
        around.settings.emplace_back("SET parallel_setup_cost = 0");
    }
    return around;
}

}  // namespace generator
