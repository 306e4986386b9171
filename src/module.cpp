#include "braid/append/append_node.hpp"
#include "braid/backfill/launcher.hpp"
#include "braid/exchange/exchange_paths.hpp"
#include "braid/pg/libraries.hpp"
#include "braid/pg/unsafe/forced_costs.hpp"
#include "braid/pg/unsafe/shared_session.hpp"
#include "braid/settings.hpp"
#include "braid/write/report/progress.hpp"
#include "braid/write/report/write_stats.hpp"
#include "braid/write/statement/copy_hook.hpp"
#include "braid/write/statement/executor_hooks.hpp"
#include "braid/write/statement/new_table_hooks.hpp"
#include "braid/write/statement/write_planner.hpp"

extern "C" {
PG_MODULE_MAGIC;

// NOLINTNEXTLINE(bugprone-reserved-identifier,readability-identifier-naming): the server looks for this name
PGDLLEXPORT void _PG_init() {
    braid::pg::SharedSession::install();
    braid::settings::define();
    braid::pg::install_library_loading();
    // Later hooks wrap earlier ones. An INSERT is planned twice, and both plans must pass through the others.
    braid::exchange::install_exchange();
    braid::pg::install_planning_scope(&braid::settings::force);
    braid::append::install_append_planner();
    braid::append::install_append_executor();
    braid::write::progress::install();
    braid::write::install_write_stats();
    braid::write::install_write_planner();
    braid::write::install_executor_hooks();
    braid::write::install_copy_hook();
    braid::write::install_new_table_hooks();
    braid::backfill::install_launcher();
}
}
