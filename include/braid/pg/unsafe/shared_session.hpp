#pragma once

#include "braid/pg/server.hpp"

namespace braid::pg {

// Any worker that is launched between begin() and end() sees the session as the leader does, which a worker of a
// parallel query does not quite. That includes the workers of a Gather or an index build.
class SharedSession {
public:
    void begin();
    void end();

    // Whether this process is such a leader or such a worker, and in the subtransaction in which it became one.
    static bool is_open();

    static void install();

private:
    int settings_level_ = 0;
};

// Whether a built-in function that is labelled PARALLEL SAFE would answer differently in such a worker.
bool reads_unshared_state(const FormData_pg_proc* function);

}  // namespace braid::pg
