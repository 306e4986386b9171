#include "braid/backfill/signals.hpp"

namespace braid::backfill {

void wait_for_latch(long timeout_ms) {
    WaitLatch(MyLatch, WL_LATCH_SET | WL_EXIT_ON_PM_DEATH | (timeout_ms >= 0 ? WL_TIMEOUT : 0), timeout_ms,
              PG_WAIT_EXTENSION);
    ResetLatch(MyLatch);
    CHECK_FOR_INTERRUPTS();
}

void sleep_for(int64 microseconds) {
    constexpr int64 kMillisecond = 1000;
    wait_for_latch((microseconds + kMillisecond - 1) / kMillisecond);
}

void accept_signals() {
    pqsignal(SIGTERM, die);
    pqsignal(SIGHUP, SignalHandlerForConfigReload);
    BackgroundWorkerUnblockSignals();
}

void reload_settings_if_asked() {
    if (std::exchange(ConfigReloadPending, 0) != 0) {
        ProcessConfigFile(PGC_SIGHUP);
    }
}

}  // namespace braid::backfill
