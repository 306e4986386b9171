#pragma once

#include "braid/pg/server.hpp"

namespace braid::write {

// These never reach a client.
constexpr int kGiveWay = MAKE_SQLSTATE('4', '0', 'B', '0', '1');
constexpr int kNeedsComboIds = MAKE_SQLSTATE('4', '0', 'B', '0', '2');

// Ends an attempt from any of its processes. The leader rolls it back, and leaves its rows to stock. `why` is a clause.
[[noreturn]] inline void give_way(const char* why, int sqlstate = kGiveWay) {
    ereport(ERROR, errcode(sqlstate), errmsg_internal("%s", why));
    pg_unreachable();
}

}  // namespace braid::write
