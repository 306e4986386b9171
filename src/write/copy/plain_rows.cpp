#include "braid/write/copy/plain_rows.hpp"

#include "braid/pg/memory.hpp"
#include "braid/pg/unsafe/copy_parser.hpp"
#include "braid/write/copy/input_format.hpp"

namespace braid::write {

PlainRows* PlainRows::for_parser(CopyFromState parser) {
    const auto forces_any = [&](const bool* flags) {
        return std::any_of(flags, flags + RelationGetNumberOfAttributes(parser->rel), std::identity{});
    };
    const CopyFormatOptions& options = parser->opts;
    const bool fields_mean_what_they_say = !forces_any(options.force_null_flags) &&
                                           !forces_any(options.force_notnull_flags) &&
                                           !pg::has_default_marker(parser) && !pg::skips_bad_rows(parser);
    return !options.binary && parser->attnumlist != NIL && fields_mean_what_they_say &&
                   policy::RecordSplitter::supports(record_format_of(parser))
               ? pg::make<PlainRows>(parser)
               : nullptr;
}

PlainRows::PlainRows(CopyFromState parser)
    : parser_(parser),
      splitter_(record_format_of(parser), parser->opts.delim[0], parser->opts.null_print),
      columns_(pg::make_array<Column>(list_length(parser->attnumlist))),
      fields_(pg::make_array<policy::PlainLineSplitter::Field>(columns_.size())) {
    for (size_t i = 0; i < columns_.size(); ++i) {
        const int index = list_nth_int(parser->attnumlist, static_cast<int>(i)) - 1;
        const Oid function = parser->in_functions[index].fn_oid;
        columns_[i].index = index;
        columns_[i].quick_reader =
            quick_reader_for(function, TupleDescAttr(RelationGetDescr(parser->rel), index)->atttypmod);
        fmgr_info(function, &columns_[i].input_function);
    }
}

// This follows NextCopyFrom().
bool PlainRows::next(ExprContext* context, Datum* values, bool* nulls) {
    const std::optional<policy::PlainLineSplitter::Line> line =
        splitter_.split(pg::unparsed_input(parser_), line_end_of(parser_), fields_);
    if (!line) {
        return false;
    }
    pg::consume_line(parser_, line->text, line->bytes);

    if (const size_t all = RelationGetNumberOfAttributes(parser_->rel); all > columns_.size()) {
        std::fill_n(values, all, 0);
        std::fill_n(nulls, all, true);
    }
    for (size_t i = 0; i < columns_.size(); ++i) {
        const int index = columns_[i].index;
        const QuickReader quick_reader = columns_[i].quick_reader;
        nulls[index] = fields_[i].data() == nullptr;
        if (nulls[index] || quick_reader == nullptr || !quick_reader(fields_[i], &values[index])) {
            values[index] = call_input_function(&columns_[i], fields_[i]);
        }
    }
    for (int i = 0; i < parser_->num_defaults; ++i) {
        const int index = parser_->defmap[i];
        values[index] = ExecEvalExpr(pg::default_of_omitted_column(parser_, i), context, &nulls[index]);
    }
    return true;
}

// For NULL too, which a domain may forbid.
Datum PlainRows::call_input_function(Column* column, policy::PlainLineSplitter::Field field) {
    const FormData_pg_attribute* attribute = TupleDescAttr(RelationGetDescr(parser_->rel), column->index);
    char* text = field.data() != nullptr ? pnstrdup(field.data(), field.size()) : nullptr;
    parser_->cur_attname = NameStr(attribute->attname);
    parser_->cur_attval = text;
    const Datum value =
        InputFunctionCall(&column->input_function, text, parser_->typioparams[column->index], attribute->atttypmod);
    parser_->cur_attname = parser_->cur_attval = nullptr;
    return value;
}

}  // namespace braid::write
