#include "braid/backfill/stream_settings.hpp"

#include "braid/pg/nodes.hpp"

namespace braid::backfill {
namespace {

// A worker has its own isolation, time limits, parallelism and connection.
bool is_workers_own(std::string_view name) {
    constexpr std::array kBeginnings{"default_transaction_", "transaction_", "max_parallel_", "client_", "tcp_"};
    constexpr std::array kNames{"search_path",
                                "application_name",
                                "force_parallel_mode",
                                "braid.force",
                                "braid.max_writers",
                                "braid.write_mem",
                                "braid.on_fallback",
                                "debug_parallel_query",
                                "exit_on_error",
                                "temp_buffers",
                                "role",
                                "session_authorization"};
    const bool is_custom = name.find('.') != std::string_view::npos;
    return std::ranges::count(kNames, name) > 0 ||
           (!is_custom && (name.ends_with("_timeout") || std::ranges::any_of(kBeginnings, [&](const char* start) {
                               return name.starts_with(start);
                           })));
}

// These decide what a date or a time means, so the owner's defaults must not take their place either.
bool is_always_saved(std::string_view name) {
    return name == "TimeZone" || name == "DateStyle" || name == "IntervalStyle";
}

}  // namespace

const char* search_path_to_save() {
    List* schemas = NIL;
    SplitIdentifierString(pstrdup(namespace_search_path), ',', &schemas);
    StringInfo path = makeStringInfo();
    for (const char* schema : pg::each<const char*>(schemas)) {
        if (schema[0] != '\0' && strcmp(schema, "pg_temp") != 0) {
            appendStringInfo(path, "%s, ", quote_identifier(schema));
        }
    }
    return psprintf("%spg_temp", path->data);
}

List* settings_to_save() {
    List* saved = NIL;
    for (const config_generic* setting : pg::all_settings()) {
        const bool is_callers = setting->source >= PGC_S_USER && setting->source != PGC_S_OVERRIDE;
        if (setting->context == PGC_USERSET && (setting->flags & (GUC_SUPERUSER_ONLY | GUC_NO_RESET_ALL)) == 0 &&
            (is_callers || is_always_saved(setting->name)) && !is_workers_own(setting->name)) {
            if (const char* value = GetConfigOption(setting->name, false, false)) {
                saved = lappend(saved, psprintf("%s=%s", setting->name, value));
            }
        }
    }
    return saved;
}

// The list may come from a dump that its owner has edited, so it sets no more than any user may.
void apply_settings_of(const Stream& stream, GucAction action) {
    pg::apply_settings({{"search_path", stream.search_path}}, action);
    for (const char* setting : pg::each<const char*>(stream.settings)) {
        const char* end = setting + strcspn(setting, "=");
        const char* name = pnstrdup(setting, end - setting);
        if (*end == '=' && !is_workers_own(name)) {
            set_config_option(name, end + 1, PGC_USERSET, PGC_S_SESSION, action, true, 0, false);
        }
    }
}

}  // namespace braid::backfill
