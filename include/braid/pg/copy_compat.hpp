#pragma once

// The differences between server versions that concern COPY.

#include "braid/pg/server.hpp"

// From libpq/libpq.h, which needs the headers of GSSAPI and OpenSSL. A server's development package may not bring
// those. NOLINTBEGIN(readability-identifier-naming)
extern "C" {
extern PGDLLIMPORT WaitEventSet* FeBeWaitSet;
void pq_startmsgread();
void pq_endmsgread();
int pq_getbyte();
int pq_getbyte_if_available(unsigned char* byte);
int pq_getmessage(StringInfo message, int longest);
}
// NOLINTEND(readability-identifier-naming)

namespace braid::pg {

constexpr int kClientSocketPosition = 0;  // in FeBeWaitSet
constexpr int kLongestControlMessage = 10000;
constexpr int kLongestDataMessage = MaxAllocSize - 1;
constexpr bool kCsvHasEndMarker = PG_VERSION_NUM < 180000;
constexpr bool kMarkerMayFollowData = PG_VERSION_NUM < 180000;

// Asks the executor, so that audit hooks hear of it. The columns that WHERE reads also need SELECT.
inline void require_insert_privilege([[maybe_unused]] ParseState* parser, ParseNamespaceItem* table,
                                     Bitmapset* columns) {
#if PG_VERSION_NUM >= 160000
    table->p_perminfo->requiredPerms = ACL_INSERT | (bms_is_empty(table->p_perminfo->selectedCols) ? 0 : ACL_SELECT);
    table->p_perminfo->insertedCols = columns;
    ExecCheckPermissions(parser->p_rtable, parser->p_rteperminfos, true);
#else
    table->p_rte->requiredPerms = ACL_INSERT | (bms_is_empty(table->p_rte->selectedCols) ? 0 : ACL_SELECT);
    table->p_rte->insertedCols = columns;
    ExecCheckRTPerms(parser->p_rtable, true);
#endif
}

inline void init_range_table(EState* estate, const ParseState* parser) {
#if PG_VERSION_NUM >= 180000
    ExecInitRangeTable(estate, parser->p_rtable, parser->p_rteperminfos, bms_make_singleton(1));
#elif PG_VERSION_NUM >= 160000
    ExecInitRangeTable(estate, parser->p_rtable, parser->p_rteperminfos);
#else
    ExecInitRangeTable(estate, parser->p_rtable);
#endif
}

// Whether the input can ask for the default of a column that it supplies.
inline bool has_default_marker([[maybe_unused]] const CopyFromStateData* parser) {
#if PG_VERSION_NUM >= 160000
    return parser->opts.default_print != nullptr;
#else
    return false;
#endif
}

// `position` counts the columns that the input leaves out and that have a default.
inline ExprState*& default_of_omitted_column(const CopyFromStateData* parser, int position) {
    return parser->defexprs[PG_VERSION_NUM >= 160000 ? parser->defmap[position] : position];
}

inline bool skips_bad_rows([[maybe_unused]] const CopyFromStateData* parser) {
#if PG_VERSION_NUM >= 170000
    return parser->opts.on_error != COPY_ON_ERROR_STOP;
#else
    return false;
#endif
}

inline bool is_enforced([[maybe_unused]] const ConstrCheck& check) {
#if PG_VERSION_NUM >= 180000
    return check.ccenforced;
#else
    return true;
#endif
}

// The notices for skipped rows, and the row that is one too many, depend on reading the lines in order.
inline bool reports_each_skipped_row([[maybe_unused]] const CopyFromStateData* parser) {
#if PG_VERSION_NUM >= 180000
    return parser->opts.log_verbosity == COPY_LOG_VERBOSITY_VERBOSE || parser->opts.reject_limit > 0;
#elif PG_VERSION_NUM >= 170000
    return parser->opts.log_verbosity == COPY_LOG_VERBOSITY_VERBOSE;
#else
    return false;
#endif
}

// Whether ON_ERROR drops the row that was just parsed.
inline bool drops_parsed_row([[maybe_unused]] CopyFromStateData* parser) {
#if PG_VERSION_NUM >= 170000
    if (!skips_bad_rows(parser) || !std::exchange(parser->escontext->error_occurred, false)) {
        return false;
    }
#if PG_VERSION_NUM >= 180000
    if (parser->opts.reject_limit > 0 && std::cmp_greater(parser->num_errors, parser->opts.reject_limit)) {
        ereport(ERROR, errcode(ERRCODE_INVALID_TEXT_REPRESENTATION),
                errmsg("skipped more than REJECT_LIMIT (" INT64_FORMAT ") rows due to data type incompatibility",
                       parser->opts.reject_limit));
    }
#endif
    return true;
#else
    return false;
#endif
}

inline void show_skipped_rows([[maybe_unused]] uint64 rows) {
#if PG_VERSION_NUM >= 170000
    pgstat_progress_update_param(PROGRESS_COPY_TUPLES_SKIPPED, static_cast<int64>(rows));
#endif
}

inline void announce_skipped_rows([[maybe_unused]] const CopyFromStateData* parser, uint64 rows) {
#if PG_VERSION_NUM >= 180000
    rows = parser->opts.log_verbosity == COPY_LOG_VERBOSITY_SILENT ? 0 : rows;
#endif
    if (rows > 0) {
        ereport(NOTICE, errmsg(UINT64_FORMAT " %s skipped due to data type incompatibility", rows,
                               rows == 1 ? "row was" : "rows were"));
    }
}

}  // namespace braid::pg
