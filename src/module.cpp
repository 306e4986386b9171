#include "braid/settings.hpp"
#include "braid/write/insert_node.hpp"
#include "braid/write/progress.hpp"

extern "C" {
PG_MODULE_MAGIC;

// NOLINTNEXTLINE(bugprone-reserved-identifier,readability-identifier-naming): the server looks for this name
PGDLLEXPORT void _PG_init() {
    braid::settings::define();
    braid::write::progress::install();
    braid::write::install_insert_planner();
    braid::write::install_insert_executor();
}
}
