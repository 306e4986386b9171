#include "braid/backfill/order.hpp"

namespace braid::backfill {
namespace {

constexpr size_t kMostSteps = 2 * policy::kMostStreams;

[[noreturn]] void refuse(int code, const char* text, size_t offset, const char* problem) {
    const int position = pg_mbstrlen_with_len(text, static_cast<int>(offset)) + 1;
    ereport(ERROR, errcode(code), errmsg("invalid stream_order at character %d: %s", position, problem),
            internalerrquery(text), internalerrposition(position));
    pg_unreachable();
}

// A foreign key counts whether it is between what the streams read or what they write.
std::span<policy::Step> automatic_order(std::span<const Stream> streams) {
    static StoreQuery find_sizes(R"(
        SELECT coalesce((SELECT sum(pg_relation_size(relid)) FROM pg_partition_tree(source)),
                        pg_relation_size(source))::bigint AS bytes
        FROM braid.backfill_streams WHERE job = $1 ORDER BY number)");
    static StoreQuery find_references(R"(
        WITH touched AS (
            SELECT number, coalesce(pg_partition_root(id), id) AS root
            FROM braid.backfill_streams, unnest(ARRAY[source, target]) id WHERE job = $1)
        SELECT DISTINCT child.number AS child, parent.number AS parent
        FROM pg_constraint
        JOIN touched child ON child.root = coalesce(pg_partition_root(conrelid), conrelid)
        JOIN touched parent ON parent.root = coalesce(pg_partition_root(confrelid), confrelid)
        WHERE contype = 'f' AND child.root <> parent.root)");
    const std::span<int64_t> sizes = pg::make_array<int64_t>(streams.size());
    std::ranges::transform(find_sizes({streams.front().job}), sizes.begin(),
                           [](const pg::Row& row) { return row.bigint("bytes"); });
    const std::span<pg::Row> rows = find_references({streams.front().job});
    const std::span<policy::Reference> references = pg::make_array<policy::Reference>(rows.size());
    std::ranges::transform(rows, references.begin(), [](const pg::Row& row) {
        return policy::Reference{row.integer("child"), row.integer("parent")};
    });

    const std::span<policy::Step> steps = pg::make_array<policy::Step>(streams.size());
    if (const std::optional<policy::Reference> link = policy::order_by_references(sizes, references, steps)) {
        ereport(ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE),
                errmsg("the foreign keys of streams %s and %s are part of a cycle", streams[link->from].source_name,
                       streams[link->to].source_name),
                errhint("Write out the stream_order."));
    }
    return steps;
}

}  // namespace

std::span<policy::Step> resolve_order(const char* text, std::span<const Stream> streams) {
    policy::OrderParser parser(text);
    if (parser.is_auto()) {
        return automatic_order(streams);
    }
    const std::span<policy::Step> steps = pg::make_array<policy::Step>(kMostSteps);
    size_t count = 0;
    while (const std::optional<policy::OrderParser::WrittenStep> written = parser.next()) {
        const char* name = pnstrdup(written->name.data(), written->name.size());
        const Oid table =
            RangeVarGetRelid(makeRangeVarFromNameList(textToQualifiedNameList(cstring_to_text(name))), NoLock, true);
        const auto stream = std::ranges::find(streams, table, &Stream::source);
        if (!OidIsValid(table) || stream == streams.end()) {
            refuse(ERRCODE_UNDEFINED_OBJECT, text, written->offset, psprintf("%s is not a stream of this job", name));
        }
        const std::optional<policy::Step> step =
            policy::following_step(steps.first(count), stream->number, written->rows);
        if (!step) {
            refuse(ERRCODE_INVALID_PARAMETER_VALUE, text, written->offset,
                   psprintf("%s has already finished there, so the order has a cycle", name));
        }
        if (count == kMostSteps) {
            refuse(ERRCODE_PROGRAM_LIMIT_EXCEEDED, text, written->offset, psprintf("more than %zu steps", kMostSteps));
        }
        steps[count++] = *step;
    }
    if (parser.expected() != nullptr) {
        refuse(ERRCODE_SYNTAX_ERROR, text, parser.offset(), psprintf("expected %s", parser.expected()));
    }
    return steps.first(count);
}

}  // namespace braid::backfill
