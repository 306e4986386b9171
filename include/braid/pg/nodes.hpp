#pragma once

#include "braid/pg/compat.hpp"

namespace braid::pg {

// The members of a List for a range-based loop, which must not change the list: each<Plan*>(plans), each<Oid>(oids).
template <typename T>
class each {
public:
    struct Iterator {
        const ListCell* cell;

        T operator*() const {
            if constexpr (std::is_pointer_v<T>) {
                return static_cast<T>(cell->ptr_value);
            } else if constexpr (std::is_same_v<T, Oid>) {
                return cell->oid_value;
            } else {
                return cell->int_value;
            }
        }
        void operator++() { ++cell; }
        bool operator==(const Iterator&) const = default;
    };

    explicit each(const List* list) : list_(list) {}
    [[nodiscard]] Iterator begin() const { return {list_ == NIL ? nullptr : list_->elements}; }
    [[nodiscard]] Iterator end() const { return {list_ == NIL ? nullptr : list_->elements + list_->length}; }

private:
    const List* list_;
};

inline Node* as_node(const void* node) { return static_cast<Node*>(const_cast<void*>(node)); }

inline List* list_of(std::initializer_list<const void*> members) {
    List* list = NIL;
    for (const void* member : members) {
        list = lappend(list, const_cast<void*>(member));
    }
    return list;
}

inline List* copy_strings(const List* strings) {
    List* copy = NIL;
    for (const char* string : each<const char*>(strings)) {
        copy = lappend(copy, pstrdup(string));
    }
    return copy;
}

inline bool has_string(const List* strings, const char* wanted) {
    for (const char* string : each<const char*>(strings)) {
        if (strcmp(string, wanted) == 0) {
            return true;
        }
    }
    return false;
}

inline char* join(const List* strings, const char* separator) {
    StringInfoData text;
    initStringInfo(&text);
    for (const char* string : each<const char*>(strings)) {
        appendStringInfo(&text, "%s%s", text.len > 0 ? separator : "", string);
    }
    return text.data;
}

inline char* join_lines(const List* strings) { return join(strings, "\n"); }

// Calls `visit` on every node of an expression or query, sub-queries included, parents first. Where it returns
// false, the node's children are skipped.
template <typename Visit>
void visit_nodes(Node* root, Visit visit) {
    struct Walker {
        static bool walk(Node* node, void* context) {
            if (node == nullptr || !(*static_cast<Visit*>(context))(node)) {
                return false;
            }
            return IsA(node, Query)
                       ? query_tree_walker(castNode(Query, node), as_walker(walk), context, QTW_EXAMINE_SORTGROUP)
                       : expression_tree_walker(node, as_walker(walk), context);
        }
    };
    Walker::walk(root, &visit);
}

template <typename Test>
bool has_node(const void* root, Test test) {
    bool found = false;
    visit_nodes(as_node(root), [&](Node* node) {
        found = found || test(node);
        return !found;
    });
    return found;
}

// The functions that the node itself calls.
template <typename Use>
void for_each_function_in(Node* node, Use use) {
    check_functions_in_node(
        node,
        [](Oid function, void* context) {
            (*static_cast<Use*>(context))(function);
            return false;
        },
        &use);
}

// Whether each outer row is joined, or found to have no match, by looking at the inner side alone.
inline bool treats_outer_rows_apart(JoinType type) {
    return type == JOIN_INNER || type == JOIN_LEFT || type == JOIN_SEMI || type == JOIN_ANTI;
}

// Makes `node` pass on the rows of an INSERT's finished source.
void stand_above(Plan* node, Plan* child);

// A statement's ModifyTable nodes: those of its CTEs, and its own.
inline List* writes_of(const PlannedStmt* statement) {
    List* writes = NIL;
    for (Plan* plan : each<Plan*>(statement->hasModifyingCTE ? statement->subplans : NIL)) {
        writes = plan != nullptr && IsA(plan, ModifyTable) ? lappend(writes, plan) : writes;
    }
    return IsA(statement->planTree, ModifyTable) ? lappend(writes, statement->planTree) : writes;
}

// Where the table that a write names is in the range table.
inline Index target_index_of(const ModifyTable* write) {
    return write->rootRelation > 0 ? write->rootRelation : linitial_int(write->resultRelations);
}

// Any Gather, even in an initplan, must be gone before parallel mode ends.
inline void shut_down_subplans(const EState* statement) {
    for (PlanState* subplan : each<PlanState*>(statement->es_subplanstates)) {
        ExecShutdownNode(subplan);
    }
}

// The places that hold a plan's children, so that a caller can also replace them.
List* child_places(Plan* plan);

// Calls `visit(Plan**)` on every node of a finished statement, sub-plans included, children first.
template <typename Visit>
void visit_plans(Plan** place, Visit& visit) {
    if (*place == nullptr) {
        return;
    }
    check_stack_depth();
    for (Plan** child : each<Plan**>(child_places(*place))) {
        visit_plans(child, visit);
    }
    visit(place);
}

template <typename Visit>
void visit_plans(PlannedStmt* statement, Visit visit) {
    visit_plans(&statement->planTree, visit);
    for (int i = 0; i < list_length(statement->subplans); ++i) {
        visit_plans(reinterpret_cast<Plan**>(&list_nth_cell(statement->subplans, i)->ptr_value), visit);
    }
}

}  // namespace braid::pg
