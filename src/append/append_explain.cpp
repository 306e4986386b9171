#include "braid/append/append_node.hpp"
#include "braid/pg/nodes.hpp"

namespace braid::append {
namespace {

// In the text format, a longer list gives each run of equal counters once.
constexpr int kLongestPlainList = 64;

List* format_counters(const List* counters, bool fold_runs) {
    List* entries = NIL;
    for (int first = 0, end = 1; first < list_length(counters); first = end++) {
        const int value = list_nth_int(counters, first);
        while (fold_runs && end < list_length(counters) && list_nth_int(counters, end) == value) {
            ++end;
        }
        entries = lappend(entries, end - first > 1 ? psprintf("%d (x%d)", value, end - first) : psprintf("%d", value));
    }
    return entries;
}

}  // namespace

void AppendNode::explain(ExplainState* output) {
    List* counters = NIL;
    int partial = 0;
    for (const int position : pg::each<int>(castNode(CustomScan, scan.ss.ps.plan)->custom_private)) {
        if (children[position] != nullptr) {
            counters = lappend_int(counters, subplans()[position].participants);
            partial += position >= append_plan()->first_partial_plan ? 1 : 0;
        }
    }
    const bool is_text = output->format == EXPLAIN_FORMAT_TEXT;
    const int removed = static_cast<int>(children.size()) - list_length(counters);
    ExplainPropertyInteger("Partial Subplans", nullptr, partial, output);
    ExplainPropertyInteger("Non-partial Subplans", nullptr, list_length(counters) - partial, output);
    if (removed > 0 || !is_text) {
        ExplainPropertyInteger("Subplans Removed", nullptr, removed, output);
    }
    if (output->analyze) {
        ExplainPropertyList("Participants per Subplan",
                            format_counters(counters, is_text && list_length(counters) > kLongestPlainList), output);
    }
}

}  // namespace braid::append
