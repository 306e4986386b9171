#pragma once

#include "braid/pg/server.hpp"
#include "braid/policy/subplan_board.hpp"

// What can be told about one child of an Append from its plan.
namespace braid::append {

bool is_table_scan(const Plan* plan);

// The child that decides which rows a node of a partial plan works on, or null at a scan or an Append.
Plan* driving_child(Plan* plan);

policy::Subplan describe_subplan(PlanState* child, bool is_partial);

// The shared position of the sequential scan that tells how far a partial child has got, if one does.
ParallelBlockTableScanDesc driving_block_scan(PlanState* child);

// For listing the children in the order of their partitions or UNION branches.
Index first_relation_of(Plan* child);

}  // namespace braid::append
