// braid.backfill_swap().
//
// Everything that takes time comes first, under weak locks: comparing the tables, and waiting for the snapshots that
// would miss rows of the new one. From then on the mirror keeps the tables equal. Then one transaction takes the strong
// locks, makes sure that nothing has got past the mirror, and changes only the catalogs.

#include "braid/backfill/arguments.hpp"
#include "braid/backfill/mirror.hpp"
#include "braid/backfill/patient_locks.hpp"
#include "braid/backfill/stream_settings.hpp"
#include "braid/backfill/swap_ddl.hpp"
#include "braid/backfill/swap_facts.hpp"
#include "braid/backfill/verify.hpp"
#include "braid/pg/nodes.hpp"
#include "braid/pg/result_rows.hpp"

namespace braid::backfill {
namespace {

// Changes with all that a mirror does not follow: another partition, file or column, or a trigger that was disabled.
constexpr const char* kState = R"(
    SELECT concat(
        ARRAY(SELECT (c.oid, relfilenode) FROM pg_class c WHERE c.oid = ANY (s.tree || t.tree) ORDER BY c.oid),
        ARRAY(SELECT xmin FROM pg_attribute WHERE attrelid IN ($1, $2) ORDER BY attrelid, attnum),
        ARRAY(SELECT oid FROM pg_constraint WHERE conrelid IN ($1, $2) ORDER BY 1),
        ARRAY(SELECT xmin FROM pg_trigger WHERE tgfoid = 'braid.backfill_follow'::regproc
            AND tgrelid = ANY (s.tree) ORDER BY oid)) AS state,
        NOT EXISTS (SELECT FROM unnest(s.tree) relid WHERE NOT EXISTS (
            SELECT FROM pg_trigger WHERE tgrelid = relid AND tgfoid = 'braid.backfill_follow'::regproc
                AND tgtype & 1 = 1
               AND tgenabled IN ('A', 'O'))) AS is_followed
    FROM s, t)";

// In the order in which a query takes them: a view before its tables, a table before its partitions.
constexpr const char* kTablesToLock = R"(
    SELECT oid FROM (
        SELECT 1, "to" FROM dependents WHERE catalog = 'pg_rewrite'
        UNION ALL SELECT 2, coalesce(parent, oid) FROM s
        UNION ALL SELECT 3, unnest(tree) FROM s
        UNION ALL SELECT 4, $2
        UNION ALL SELECT 5, unnest(tree) FROM t
        UNION ALL SELECT 6, unnest(ARRAY[conrelid, confrelid]) FROM foreign_keys
        UNION ALL SELECT 7, "to" FROM dependents WHERE "to" IS NOT NULL) tables (step, oid)
    ORDER BY step, oid)";

[[noreturn]] void refuse(const char* problem, const char* detail, const char* hint) {
    ereport(ERROR, errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE), errmsg("%s", problem),
            detail != nullptr ? errdetail("%s", detail) : 0, errhint("%s", hint));
    pg_unreachable();
}

List* mirrors_of(const Job& job, bool must_be_done) {
    List* mirrors = NIL;
    for (Stream& stream : Stream::load_all(job.id)) {
        if (must_be_done && !stream.is_done()) {
            refuse(psprintf("backfill job \"%s\" is not done", job.name), nullptr, "Call braid.backfill_wait() first.");
        }
        mirrors = stream.is_mirror && !stream.is_swapped ? lappend(mirrors, &stream) : mirrors;
    }
    if (mirrors == NIL) {
        refuse(psprintf("backfill job \"%s\" has no mirror to swap", job.name), nullptr,
               "A mirror is added with braid.backfill_mirror(), and swapped once.");
    }
    return mirrors;
}

const char* state_of(const Job& job, const List* mirrors) {
    List* states = NIL;
    for (const Stream* stream : pg::each<const Stream*>(mirrors)) {
        check_swap(job, *stream);
        const pg::Row row = query_about_swap(job, *stream, kState).front();
        if (!row.flag("is_followed")) {
            refuse(psprintf("the mirror's trigger on %s was disabled or dropped", stream->source_name), nullptr,
                   "Enable it again, or drop the job and start again.");
        }
        states = lappend(states, pstrdup(row.string("state")));
    }
    return pg::join_lines(states);
}

void require_same_rows(const Job& job, const Stream& stream) {
    const Differences found = pg::with_latest_snapshot([&] { return count_differences(job, stream); });
    if (found.missing + found.extra + found.different > 0) {
        refuse(psprintf("the mirror of %s differs from it", stream.source_name),
               psprintf("It has " INT64_FORMAT " missing, " INT64_FORMAT " extra and " INT64_FORMAT " different rows.",
                        found.missing, found.extra, found.different),
               "An UPDATE of a source row copies it again. Delete extra rows from the target.");
    }
}

struct Preparation {
    Job job;
    const char* state;
    List* tables;
    TransactionId newest_stale_xmin;  // a snapshot with a later one shows every batch
};

Preparation prepare(const char* name) {
    const Job job = Job::find(name);
    const List* mirrors = mirrors_of(job, true);
    Preparation prepared{job, state_of(job, mirrors), NIL, GetLatestSnapshot()->xmin};
    for (const Stream* stream : pg::each<const Stream*>(mirrors)) {
        warn_of_surprises(job, *stream);
        require_same_rows(job, *stream);
        for (const pg::Row& table : query_about_swap(job, *stream, kTablesToLock)) {
            prepared.tables = list_append_unique_oid(prepared.tables, table.oid("oid"));
        }
    }
    return prepared;
}

// False if the preparation is out of date.
bool swap_locked(const Preparation& prepared) {
    const Job job = Job::find_and_lock(prepared.job.name);
    const List* mirrors = mirrors_of(job, true);
    if (job.id != prepared.job.id || strcmp(state_of(job, mirrors), prepared.state) != 0) {
        return false;
    }
    for (const Stream* stream : pg::each<const Stream*>(mirrors)) {
        const List* statements = swap_statements(job, *stream);
        pg::as_role(job.owner, {{"search_path", "pg_catalog, pg_temp"}, {"client_min_messages", "warning"}}, [&] {
            return with_exact_text([&] {
                for (const char* statement : pg::each<const char*>(statements)) {
                    run_swap_statement(statement);
                }
                return true;
            });
        });
        update_row(stream->key(), {{"swapped", true}});
    }
    return true;
}

void print_statements(const Job& job) {
    for (const Stream* stream : pg::each<const Stream*>(mirrors_of(job, false))) {
        check_swap(job, *stream);
        warn_of_surprises(job, *stream);
        for (const char* statement : pg::each<const char*>(swap_statements(job, *stream))) {
            ereport(NOTICE, errmsg("%s;", statement));
        }
    }
}

int timeout_argument(FunctionCallInfo call, int number) {
    const double seconds = DatumGetFloat8(DirectFunctionCall2(interval_part, CStringGetTextDatum("epoch"),
                                                              required_argument(call, number, "lock_timeout")));
    if (seconds < 0.001 || seconds > SECS_PER_DAY) {
        ereport(ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE),
                errmsg("lock_timeout must be between a millisecond and a day"));
    }
    return static_cast<int>(seconds * 1000);
}

}  // namespace

BRAID_SQL_FUNCTION(braid_backfill_swap) {
    enum Argument { kJob, kLockTimeout, kDryRun };
    const char* name = job_argument(fcinfo);
    const int timeout_ms = timeout_argument(fcinfo, kLockTimeout);
    if (DatumGetBool(required_argument(fcinfo, kDryRun, "dry_run"))) {
        print_statements(Job::find(name));
        PG_RETURN_VOID();
    }
    PreventCommandIfReadOnly("braid.backfill_swap()");
    const bool may_commit = is_free_to_commit(fcinfo);
    if (!may_commit && IsolationUsesXactSnapshot()) {
        ereport(ERROR, errcode(ERRCODE_ACTIVE_SQL_TRANSACTION),
                errmsg("a swap inside a transaction block needs READ COMMITTED"));
    }
    SPI_connect_ext(may_commit ? SPI_OPT_NONATOMIC : 0);
    for (bool is_swapped = false; !is_swapped;) {
        if (may_commit) {
            commit_and_read_committed();
        }
        const Preparation prepared = pg::with_latest_snapshot([&] { return prepare(name); });
        if (may_commit) {
            commit_and_read_committed();
        }
        WaitForOlderSnapshots(prepared.newest_stale_xmin, false);
        PatientLocks{prepared.tables, AccessExclusiveLock, timeout_ms, may_commit}.run(
            [&] { is_swapped = pg::with_latest_snapshot([&] { return swap_locked(prepared); }); });
    }
    SPI_finish();
    PG_RETURN_VOID();
}

}  // namespace braid::backfill
