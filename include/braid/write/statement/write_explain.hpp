#pragma once

#include "braid/write/plan/write_plan.hpp"
#include "braid/write/report/write_report.hpp"

namespace braid::write {

// The fields that all of the write nodes have.
void explain_write(SourceKind source, List* fallback_reasons, const WriteReport& report, ExplainState* output);

}  // namespace braid::write
