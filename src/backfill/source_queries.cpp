// Reading a source in the order of its key. Sorting and comparing name the same operators, so the ranges of a stream
// never overlap or leave a gap, whichever operators the search path gives.

#include "braid/backfill/source.hpp"
#include "braid/pg/nodes.hpp"

namespace braid::backfill {
namespace {

// A key is stored as text, which must read back exactly in any session.
template <typename Body>
auto with_exact_text(Body body) {
    return pg::with_settings(
        {{"DateStyle", "ISO"}, {"IntervalStyle", "postgres"}, {"extra_float_digits", "3"}, {"array_nulls", "on"}},
        body);
}

// Any plan but a walk of the key's index would read the whole table for each batch.
std::span<pg::Row> walk_index(const char* sql, ParamListInfo parameters, DestReceiver* receiver) {
    return pg::with_settings({{"enable_sort", "off"}, {"enable_incremental_sort", "off"}, {"jit", "off"}}, [&] {
        MemoryContext caller = CurrentMemoryContext;
        SPIExecuteOptions options{};
        options.params = parameters;
        options.dest = receiver;
        SPI_connect();
        SPI_execute_extended(sql, &options);
        return pg::finish_with_rows(caller);
    });
}

// Stores a batch's rows. With `has_flag`, a further column says whether the row is in the range, and the first that is
// not ends the batch.
struct BatchReceiver {
    DestReceiver receiver;
    EphemeralNamedRelation batch;
    MemoryContext memory;
    bool has_flag;

    static BatchReceiver* of(DestReceiver* self) { return reinterpret_cast<BatchReceiver*>(self); }

    static void start(DestReceiver* self, int /*operation*/, TupleDesc columns) {
        pg::in_context(of(self)->memory, [&] {
            TupleDesc own = CreateTemplateTupleDesc(columns->natts - (of(self)->has_flag ? 1 : 0));
            for (AttrNumber number = 1, last = own->natts; number <= last; ++number) {
                TupleDescCopyEntry(own, number, columns, number);
            }
            of(self)->batch->md.tupdesc = own;
        });
    }

    static bool receive(TupleTableSlot* row, DestReceiver* self) {
        EphemeralNamedRelation batch = of(self)->batch;
        auto* rows = static_cast<Tuplestorestate*>(batch->reldata);
        if (of(self)->has_flag) {
            slot_getallattrs(row);
            if (!DatumGetBool(row->tts_values[batch->md.tupdesc->natts])) {
                return false;
            }
            tuplestore_putvalues(rows, batch->md.tupdesc, row->tts_values, row->tts_isnull);
        } else {
            tuplestore_puttupleslot(rows, row);
        }
        ++batch->md.enrtuples;
        return true;
    }

    static void ignore(DestReceiver* /*self*/) {}
};

}  // namespace

const char* Source::column_list(const char* suffix) const {
    StringInfo list = makeStringInfo();
    for (const char* column : pg::each<const char*>(columns_)) {
        appendStringInfo(list, "%ss.%s%s", list->len > 0 ? ", " : "", quote_identifier(column), suffix);
    }
    return list->data;
}

const char* Source::comparison(const KeyRange& range, bool is_end) const {
    if (!is_end && range.after == NIL) {
        return "true";
    }
    StringInfo values = makeStringInfo();
    for (int i = 1; i <= list_length(columns_); ++i) {
        appendStringInfo(values, "%s$%d", i > 1 ? ", " : "", is_end ? i : list_length(columns_) + i);
    }
    return psprintf("(%s) %s (%s)", column_list(), is_end ? "<=" : ">", values->data);
}

ParamListInfo Source::parameters_for(const KeyRange& range) const {
    const List* texts = list_concat_copy(range.up_to, range.after);
    const std::span<pg::Value> values = pg::make_array<pg::Value>(list_length(texts));
    return with_exact_text([&] {
        for (int i = 0; i < list_length(texts); ++i) {
            const Oid type = list_nth_oid(types_, i % list_length(types_));
            Oid function = InvalidOid;
            Oid parameter = InvalidOid;
            getTypeInputInfo(type, &function, &parameter);
            values[i] = {type, OidInputFunctionCall(function, static_cast<char*>(list_nth(texts, i)), parameter, -1)};
        }
        return pg::make_parameters(values);
    });
}

KeyValue Source::select_key(const char* sql, const KeyRange& range) const {
    const std::span<pg::Row> rows = walk_index(sql, parameters_for(range), nullptr);
    return with_exact_text([&] {
        KeyValue key = NIL;
        for (int number = 1; !rows.empty() && number <= list_length(columns_); ++number) {
            key = lappend(key, SPI_getvalue(rows.front().tuple, rows.front().columns, number));
        }
        return key;
    });
}

KeyValue Source::last_key() const {
    return select_key(
        psprintf("SELECT %s FROM %s s ORDER BY %s LIMIT 1", column_list(), name_, column_list(" USING >")), {});
}

KeyValue Source::key_of_row(const KeyRange& range, int64 number) const {
    return select_key(
        psprintf("SELECT %s FROM %s s WHERE %s AND %s ORDER BY %s OFFSET " INT64_FORMAT " LIMIT 1", column_list(),
                 name_, comparison(range, false), comparison(range, true), column_list(" USING <"), number - 1),
        range);
}

// A B-tree scan stops only at a bound on its first column, so the receiver applies that of a longer key.
EphemeralNamedRelation Source::read(const std::optional<KeyRange>& range) const {
    auto* batch = pg::make<EphemeralNamedRelationData>();
    batch->md.name = pstrdup("batch");
    batch->md.enrtype = ENR_NAMED_TUPLESTORE;
    batch->reldata = tuplestore_begin_heap(false, false, work_mem);
    const bool has_flag = range && list_length(columns_) > 1;
    BatchReceiver receiver{
        {BatchReceiver::receive, BatchReceiver::start, BatchReceiver::ignore, BatchReceiver::ignore, DestTuplestore},
        batch,
        CurrentMemoryContext,
        has_flag};
    const char* sql =
        !range ? psprintf("SELECT s.* FROM %s s LIMIT 0", name_)
               : psprintf("SELECT s.*%s FROM %s s WHERE %s AND s.%s <= $1 ORDER BY %s",
                          has_flag ? psprintf(", %s", comparison(*range, true)) : "", name_, comparison(*range, false),
                          quote_identifier(static_cast<char*>(linitial(columns_))), column_list(" USING <"));
    walk_index(sql, parameters_for(range.value_or(KeyRange{})), &receiver.receiver);
    return batch;
}

int64 Source::estimate_rows() const {
    const char* sql = psprintf("SELECT FROM %s", name_);
    const List* queries =
        pg_analyze_and_rewrite_fixedparams(linitial_node(RawStmt, pg_parse_query(sql)), sql, nullptr, 0, nullptr);
    return static_cast<int64>(pg_plan_query(linitial_node(Query, queries), sql, 0, nullptr)->planTree->plan_rows);
}

void begin_stream(Stream* stream, const Source& source) {
    static StoreQuery save(R"(
        UPDATE braid.backfill_streams SET last_key = $3, exhausted = $3 IS NULL, rows_estimated = $4
        WHERE job = $1 AND number = $2)");
    stream->last_key = source.last_key();
    stream->progress.is_exhausted = stream->last_key == NIL;
    save({stream->job, stream->number, stream->last_key, source.estimate_rows()});
}

}  // namespace braid::backfill
