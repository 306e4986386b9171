#include "braid/exchange/exchange_node.hpp"
#include "braid/pg/nodes.hpp"

namespace braid::exchange {
namespace {

void explain_range(const char* what, uint64 least, uint64 most, ExplainState* output) {
    if (output->format == EXPLAIN_FORMAT_TEXT) {
        ExplainPropertyText(psprintf("Rows per %s", what), psprintf(UINT64_FORMAT " to " UINT64_FORMAT, least, most),
                            output);
    } else {
        ExplainPropertyUInteger(psprintf("Least Rows per %s", what), nullptr, least, output);
        ExplainPropertyUInteger(psprintf("Most Rows per %s", what), nullptr, most, output);
    }
}

}  // namespace

void explain_report(const ExchangeReport& report, uint32 buckets, ExplainState* output) {
    if (!output->analyze) {
        return;
    }
    if (report.is_bypassed || output->format != EXPLAIN_FORMAT_TEXT) {
        ExplainPropertyBool("Bypassed", report.is_bypassed, output);
    }
    ExplainPropertyUInteger("Buckets", nullptr, buckets, output);
    ExplainPropertyUInteger("Split Buckets", nullptr, report.split_buckets, output);
    explain_range("Bucket", report.least_bucket_rows, report.most_bucket_rows, output);
    explain_range("Participant", report.least_participant_rows, report.most_participant_rows, output);
    ExplainPropertyUInteger("Peak Memory Bytes", nullptr, report.peak_memory_bytes, output);
    ExplainPropertyUInteger("Spilled Bytes", nullptr, report.spilled_bytes, output);
}

void ExchangeNode::explain(List* ancestors, ExplainState* output) const {
    List* context = set_deparse_context_plan(output->deparse_cxt, scan.ss.ps.plan, ancestors);
    const bool qualify = output->verbose || list_length(output->rtable) > 1;
    List* names = NIL;
    for (Node* key : pg::each<Node*>(castNode(CustomScan, scan.ss.ps.plan)->custom_exprs)) {
        names = lappend(names, deparse_expression(key, context, qualify, false));
    }
    ExplainPropertyList("Exchange Key", names, output);
    if (distinct != nullptr) {
        ExplainPropertyBool("Drops Duplicates", true, output);
    }
    if (first != nullptr) {
        ExplainPropertyBool("Drops Later Rows", true, output);
    }
    if (report != nullptr) {
        explain_report(*report, buckets(), output);
    }
}

}  // namespace braid::exchange
