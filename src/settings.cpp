#include "braid/settings.hpp"

#include "braid/pg/server.hpp"

namespace braid::settings {

bool enable_write = true;
bool enable_append = true;
bool enable_exchange = true;
bool force = false;
bool expects_bulk_loads = false;
int max_backfill_workers = 0;

namespace {

constexpr int kDefaultWriteMemKb = 32 * 1024;
constexpr int kLeastWriteMemKb = 1024;
constexpr int kMostWriteMemKb = 1024 * 1024;  // buffers use 32-bit offsets

int max_writers = 0;
int write_mem_kb = kDefaultWriteMemKb;
int routing = static_cast<int>(policy::Routing::Adaptive);
int fallback_action = static_cast<int>(OnFallback::Silent);
int scope_of_fallbacks = static_cast<int>(FallbackScope::Loads);

template <typename Enum>
constexpr config_enum_entry option(const char* name, Enum value) {
    return {name, static_cast<int>(value), false};
}

constexpr std::array kRoutings{option("adaptive", policy::Routing::Adaptive), option("pinned", policy::Routing::Pinned),
                               option("round_robin", policy::Routing::RoundRobin), config_enum_entry{}};
constexpr std::array kFallbackActions{option("silent", OnFallback::Silent), option("log", OnFallback::Log),
                                      option("notice", OnFallback::Notice), option("error", OnFallback::Error),
                                      config_enum_entry{}};

constexpr std::array kFallbackScopes{option("loads", FallbackScope::Loads), option("all", FallbackScope::All),
                                     config_enum_entry{}};

// A switch that shapes plans also applies to statements that are already prepared.
template <bool& setting>
void define_plan_switch(const char* name, const char* description) {
    const GucBoolAssignHook replan_on_change = [](bool value, void* /*extra*/) {
        if (value != setting) {
            ResetPlanCache();
        }
    };
    DefineCustomBoolVariable(name, description, nullptr, &setting, setting, PGC_USERSET, GUC_EXPLAIN, nullptr,
                             replan_on_change, nullptr);
}

}  // namespace

int writers() {
    return max_writers > 0 ? max_writers : std::min(max_parallel_workers_per_gather + 1, policy::kMaxWriters);
}

size_t write_mem_bytes() { return static_cast<size_t>(write_mem_kb) * 1024; }

policy::Routing write_routing() { return static_cast<policy::Routing>(routing); }

OnFallback on_fallback() { return static_cast<OnFallback>(fallback_action); }

FallbackScope fallback_scope() { return static_cast<FallbackScope>(scope_of_fallbacks); }

void define() {
    define_plan_switch<enable_write>("braid.enable_write", "Lets several processes write one bulk load.");
    define_plan_switch<enable_append>("braid.enable_append", "Lets BraidAppend share out an Append's sub-plans.");
    define_plan_switch<enable_exchange>("braid.enable_exchange",
                                        "Lets grouping, windows and joins repartition their rows.");
    define_plan_switch<force>("braid.force", "For tests: uses pg_braid wherever it is safe, whatever the size.");
    DefineCustomIntVariable("braid.max_writers", "Processes that write one load, the leader included.",
                            "0 means max_parallel_workers_per_gather + 1.", &max_writers, 0, 0, policy::kMaxWriters,
                            PGC_USERSET, GUC_EXPLAIN, nullptr, nullptr, nullptr);
    DefineCustomIntVariable("braid.write_mem", "Cap on the rows that one load buffers, over all its processes.",
                            nullptr, &write_mem_kb, kDefaultWriteMemKb, kLeastWriteMemKb, kMostWriteMemKb, PGC_USERSET,
                            GUC_UNIT_KB | GUC_EXPLAIN, nullptr, nullptr, nullptr);
    DefineCustomEnumVariable("braid.write_routing", "How partitions are shared among writers.", nullptr, &routing,
                             routing, kRoutings.data(), PGC_USERSET, GUC_EXPLAIN, nullptr, nullptr, nullptr);
    DefineCustomEnumVariable("braid.on_fallback", "What to report when a bulk load cannot be parallel.", nullptr,
                             &fallback_action, fallback_action, kFallbackActions.data(), PGC_USERSET, 0, nullptr,
                             nullptr, nullptr);
    DefineCustomEnumVariable("braid.fallback_scope", "Which serial bulk writes braid.on_fallback reports.", nullptr,
                             &scope_of_fallbacks, scope_of_fallbacks, kFallbackScopes.data(), PGC_USERSET, 0, nullptr,
                             nullptr, nullptr);
    DefineCustomIntVariable("braid.max_backfill_workers", "Workers that all backfill jobs may have together.", nullptr,
                            &max_backfill_workers, std::max(max_worker_processes / 2, 1), 0, INT_MAX, PGC_SIGHUP, 0,
                            nullptr, nullptr, nullptr);
    MarkGUCPrefixReserved("braid");
}

}  // namespace braid::settings
