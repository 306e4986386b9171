#include "braid/pg/unsafe/deadlock_watch.hpp"

namespace braid::pg::deadlock_watch {
namespace {

constexpr int kTickMs = 4;
// A look locks the whole lock table, so a long wait has only this many in each deadlock_timeout. Other sessions may
// have the default, whatever this one has.
constexpr int kLooksPerTimeout = 10;
constexpr int kDefaultTimeoutMs = 1000;

std::optional<TimeoutId> timer;
std::optional<Span> watched_span;
bool logs_waits = false;
uint64 watched_wait = 0;
int ticks = 0;

// A signal handler. CheckDeadLockAlert() is the one for the server's own timer. ProcSleep() would log each look under
// log_lock_waits, so that is on only from the look that ends deadlock_timeout to the next.
void tick() {
    if (MyProc == nullptr) {
        return;  // the process is exiting after an error
    }
    const uint64 wait = pg_atomic_read_u64(&MyProc->waitStart);
    if (std::exchange(watched_wait, wait) != wait) {
        ticks = 0;
        log_lock_waits = logs_waits;
    }
    const int ticks_per_look = std::max(std::min(DeadlockTimeout, kDefaultTimeoutMs) / kLooksPerTimeout / kTickMs, 1);
    if (MyProc->waitLock != nullptr && ticks++ % ticks_per_look == 0) {
        log_lock_waits = logs_waits && ticks / ticks_per_look == DeadlockTimeout / kTickMs / ticks_per_look + 1;
        CheckDeadLockAlert();
    }
}

}  // namespace

void start(Span span) {
    if (watched_span) {
        Assert(watched_span == Span::Transaction);
        return;
    }
    if (!timer) {
        timer = RegisterTimeout(USER_TIMEOUT, tick);
    }
    watched_span = span;
    logs_waits = log_lock_waits;
    enable_timeout_every(*timer, TimestampTzPlusMilliseconds(GetCurrentTimestamp(), kTickMs), kTickMs);
}

void stop(Span span) {
    if (watched_span == span && timer) {
        watched_span.reset();
        disable_timeout(*timer, false);
        log_lock_waits = logs_waits;
    }
}

}  // namespace braid::pg::deadlock_watch
