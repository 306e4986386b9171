#pragma once

#include "braid/write/report/write_report.hpp"

namespace braid::write {

constexpr const char* kTurnedOff = "braid.enable_write is off. Turn it on.";

// Keeps a copy for braid.last_write(), unless a trigger ran the statement. A stock plan has no report.
void remember_last_write(uint64 rows, const WriteReport* report);

}  // namespace braid::write
