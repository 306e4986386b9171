#pragma once

#include "braid/write/code_safety.hpp"

namespace braid::write {

// A load below this is not worth starting all its workers at once, or believing to be bulk before it has run.
constexpr double kKnownLargeRows = 50'000;

enum class SourceKind : uint8_t {
    Stock,     // the very plan that stock would run, so its rows can simply be passed on to ModifyTable
    Gathered,  // runs in the leader, with parallel parts of its own
    Partial,   // runs in every writer
};

// What a BraidInsert plan node carries. It holds no verdict on the target, because a cached plan does not notice
// changes to partitions.
struct InsertPlan {
    SourceKind source = SourceKind::Stock;
    bool is_copy = false;
    bool known_large = false;
    bool caller_allows_workers = true;
    CodeUses code;      // of the source and the defaults
    CodeUses row_code;  // of RETURNING, policies and check options
    int source_buffer_bytes = 0;
    int insert_options = 0;
    Bitmapset* init_params = nullptr;
    // For a stock source: the whole statement again with a parallel source, to run instead if nothing blocks it.
    PlannedStmt* parallel_statement = nullptr;

    [[nodiscard]] List* to_private() const;
    static InsertPlan from_private(const List* fields);
};

// Puts a BraidInsert between the statement's ModifyTable and its source.
void put_node_under_modify_table(PlannedStmt* statement, const InsertPlan& details);

void install_insert_planner();

}  // namespace braid::write
