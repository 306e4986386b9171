#include "braid/write/shared/gate.hpp"

namespace braid::write {

Gate::Gate() {
    SpinLockInit(&mutex_);
    ConditionVariableInit(&changed_);
}

bool Gate::try_enter(bool alone) {
    SpinLockAcquire(&mutex_);
    const bool open = !alone_inside_ && (alone ? together_inside_ == 0 : alone_waiting_ == 0);
    if (open && alone) {
        alone_inside_ = true;
        --alone_waiting_;
    } else if (open) {
        ++together_inside_;
    }
    SpinLockRelease(&mutex_);
    return open;
}

void Gate::enter(bool alone) {
    if (alone) {
        SpinLockAcquire(&mutex_);
        ++alone_waiting_;
        SpinLockRelease(&mutex_);
    }
    while (!try_enter(alone)) {
        ConditionVariableSleep(&changed_, PG_WAIT_EXTENSION);
    }
    ConditionVariableCancelSleep();
}

void Gate::leave(bool alone) {
    SpinLockAcquire(&mutex_);
    Assert(alone ? alone_inside_ && together_inside_ == 0 : together_inside_ > 0 && !alone_inside_);
    if (alone) {
        alone_inside_ = false;
    } else {
        --together_inside_;
    }
    const bool someone_may_enter = alone || (together_inside_ == 0 && alone_waiting_ > 0);
    SpinLockRelease(&mutex_);
    if (someone_may_enter) {
        ConditionVariableBroadcast(&changed_);
    }
}

}  // namespace braid::write
