#include "braid/backfill/patient_locks.hpp"

#include "braid/backfill/signals.hpp"
#include "braid/pg/catalog.hpp"
#include "braid/pg/nodes.hpp"
#include "braid/pg/sql.hpp"
#include "braid/pg/subtransaction.hpp"
#include "braid/pg/unsafe/deadlock_watch.hpp"

namespace braid::backfill {
namespace {

constexpr int64 kFirstPause = 20'000;
constexpr int64 kLongestPause = 2'000'000;

void limit_lock_waits(int64 milliseconds) {
    pg::apply_settings({{"lock_timeout", psprintf(INT64_FORMAT, std::max<int64>(milliseconds, 1))}}, GUC_ACTION_SAVE);
}

void pause_for(int64 microseconds) {
    for (const TimestampTz end = GetCurrentTimestamp() + microseconds; microseconds > 0;
         microseconds = std::min(microseconds, end - GetCurrentTimestamp())) {
        sleep_for(microseconds);
    }
}

}  // namespace

void commit_and_read_committed() {
    SPI_commit();
    Assert(!FirstSnapshotSet);
    XactIsoLevel = XACT_READ_COMMITTED;
}

void PatientLocks::run(void (*body)(void*), void* argument) {
    for (int64 pause = kFirstPause;; pause = std::min(2 * pause, kLongestPause)) {
        const TimestampTz deadline = TimestampTzPlusMilliseconds(GetCurrentTimestamp(), timeout_ms);
        const auto time_left = [&] { return TimestampDifferenceMilliseconds(GetCurrentTimestamp(), deadline); };
        Oid awaited = InvalidOid;
        pg::deadlock_watch::start(pg::deadlock_watch::Span::Transaction);
        ErrorData* error = pg::catch_in_subtransaction([&] {
            const int level = NewGUCNestLevel();
            for (const Oid table : pg::each<Oid>(tables)) {
                limit_lock_waits(time_left());
                LockRelationOid(awaited = table, mode);
            }
            awaited = InvalidOid;
            limit_lock_waits(std::max<int64>(time_left(), timeout_ms / 10));
            body(argument);
            AtEOXact_GUC(false, level);
        });
        pg::deadlock_watch::stop(pg::deadlock_watch::Span::Transaction);
        if (error == nullptr) {
            return;
        }
        const bool timed_out = error->sqlerrcode == ERRCODE_LOCK_NOT_AVAILABLE;
        if (!timed_out && error->sqlerrcode != ERRCODE_T_R_DEADLOCK_DETECTED) {
            ReThrowError(error);
        }
        if (timed_out || pause == kLongestPause) {
            ereport(NOTICE, errmsg("%s is in use, so its lock will be tried again",
                                   OidIsValid(awaited) ? pg::describe_relation(awaited) : "an object"));
        }
        // The application takes that one before the others, so it comes first here too.
        if (OidIsValid(awaited)) {
            tables = lcons_oid(awaited, list_delete_oid(tables, awaited));
        }
        if (may_commit) {
            commit_and_read_committed();
        }
        pause_for(timed_out ? std::max(pause, std::min<int64>(timeout_ms * int64{1000}, kLongestPause)) : pause);
    }
}

}  // namespace braid::backfill
