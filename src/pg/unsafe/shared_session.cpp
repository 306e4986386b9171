// The server gives a worker the leader's settings, roles, snapshots, timestamps and libraries. It leaves out these:
//
//   - The transaction's isolation level, READ WRITE and DEFERRABLE. A worker has the session's defaults.
//   - The replication origin, which marks each WAL record.
//   - Which custom settings exist. One that was set and reset reads '' in the leader, and is unknown to a worker. One
//     that was added to the configuration after the leader connected is unknown there, and reads '' in a worker.
//   - That the leader has checked the statement's privileges. A worker checks again, against later catalogs.
//   - The client's encoding, and where each setting came from.
//
// The leader describes the modes, the origin and the custom settings in a hidden setting, which the server then copies.
// A worker that finds it set adopts them, and skips the privilege check, before it starts its plan. The encoding and
// the sources cannot be copied, so code that reads them stays in the leader.

#include "braid/pg/unsafe/shared_session.hpp"

#include "braid/pg/nodes.hpp"
#include "braid/pg/sql.hpp"

namespace braid::pg {
namespace {

constexpr const char* kSettingName = "braid.leader_session";

// A digit each for the isolation level, READ ONLY and DEFERRABLE, and five for the origin; then the custom settings,
// each between spaces.
char* leader_session = nullptr;
constexpr int kDigits = 8;

int transaction_level = 1;
ExecutorStart_hook_type previous_start = nullptr;

// The server's name for a custom setting that no library has defined.
bool is_placeholder(const config_generic* setting) { return (setting->flags & GUC_CUSTOM_PLACEHOLDER) != 0; }

const char* describe_session() {
    StringInfoData text;
    initStringInfo(&text);
    appendStringInfo(&text, "%d%d%d%05d ", XactIsoLevel, XactReadOnly ? 1 : 0, XactDeferrable ? 1 : 0,
                     replorigin_session_origin);
    for (const config_generic* setting : all_settings()) {
        if (is_placeholder(setting)) {
            appendStringInfo(&text, "%s ", setting->name);
        }
    }
    return text.data;
}

bool is_listed(const List* names, const char* name) {
    for (const char* listed : each<const char*>(names)) {
        if (pg_strcasecmp(listed, name) == 0) {
            return true;
        }
    }
    return false;
}

// The server cannot remove a setting, so this empties its name. On 15, which searches a sorted array, it also moves
// it to where an empty name belongs.
void hide_placeholders_except(const List* names) {
    const std::span<config_generic*> settings = all_settings();
    for (auto setting = settings.begin(); setting != settings.end(); ++setting) {
        if (is_placeholder(*setting) && !is_listed(names, (*setting)->name)) {
            const_cast<char*>((*setting)->name)[0] = '\0';
            std::rotate(settings.begin(), setting, setting + 1);
        }
    }
}

void adopt_leaders_session() {
    XactIsoLevel = leader_session[0] - '0';
    XactReadOnly = leader_session[1] == '1';
    XactDeferrable = leader_session[2] == '1';
    // Not replorigin_session_setup(): the origin is the leader's, which also writes the commit.
    replorigin_session_origin = static_cast<RepOriginId>(atoi(leader_session + 3));

    List* names = NIL;
    for (std::string_view rest = leader_session + kDigits + 1; !rest.empty(); rest.remove_prefix(rest.find(' ') + 1)) {
        names = lappend(names, pnstrdup(rest.data(), rest.find(' ')));
    }
    hide_placeholders_except(names);
    for (const char* name : each<const char*>(names)) {
        // Merely checking a value makes the placeholder.
        set_config_option(name, nullptr, PGC_SUSET, PGC_S_SESSION, GUC_ACTION_SAVE, false, DEBUG2, false);
    }
}

// Only the plan that the leader sent returns its rows to a queue. What functions run in the worker is checked as ever.
void start_executor(QueryDesc* query, int flags) {
    if (IsParallelWorker() && SharedSession::is_open() && query->dest->mydest == DestTupleQueue) {
        adopt_leaders_session();
        waive_privilege_checks(query->plannedstmt);
    }
    (previous_start != nullptr ? previous_start : standard_ExecutorStart)(query, flags);
}

}  // namespace

void SharedSession::begin() {
    Assert(settings_level_ == 0 && !IsInParallelMode());
    settings_level_ = NewGUCNestLevel();
    transaction_level = GetCurrentTransactionNestLevel();
    apply_settings({{kSettingName, describe_session()}}, GUC_ACTION_SAVE);
}

void SharedSession::end() {
    Assert(settings_level_ > 0);
    AtEOXact_GUC(true, std::exchange(settings_level_, 0));
}

bool SharedSession::is_open() {
    return std::strlen(leader_session) > kDigits && GetCurrentTransactionNestLevel() == transaction_level;
}

void SharedSession::install() {
    DefineCustomStringVariable(kSettingName, "Internal: what a load tells its workers about the session.", nullptr,
                               &leader_session, "", PGC_SUSET,
                               GUC_NO_SHOW_ALL | GUC_NO_RESET_ALL | GUC_NOT_IN_SAMPLE | GUC_DISALLOW_IN_FILE, nullptr,
                               nullptr, nullptr);
    previous_start = std::exchange(ExecutorStart_hook, start_executor);
}

// A worker cannot take the client's encoding, because its messages to the leader would then be converted twice. The
// binary output functions convert text to that encoding.
bool reads_unshared_state(const FormData_pg_proc* function) {
    if (function->oid == F_PG_SHOW_ALL_SETTINGS) {
        return true;
    }
    if (pg_get_client_encoding() == GetDatabaseEncoding()) {
        return false;
    }
    if (function->oid == F_PG_CLIENT_ENCODING) {
        return true;
    }
    const Oid argument = function->pronargs == 1 ? function->proargtypes.values[0] : InvalidOid;
    if (function->prorettype != BYTEAOID || !std::string_view(NameStr(function->proname)).ends_with("send") ||
        !OidIsValid(argument)) {
        return false;
    }
    return get_typlen(argument) < 0 || argument == NAMEOID || get_typtype(argument) == TYPTYPE_PSEUDO;
}

}  // namespace braid::pg
