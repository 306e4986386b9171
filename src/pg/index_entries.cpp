#include "braid/pg/index_entries.hpp"

#include <algorithm>

#include "braid/pg/compat.hpp"
#include "braid/pg/memory.hpp"

namespace braid::pg {
namespace {

using Entries = std::span<IndexEntry>;

// Calls `use` on each stretch of two or more entries that are equal.
template <typename AreEqual, typename Use>
void for_each_tie(Entries entries, AreEqual are_equal, Use use) {
    for (size_t first = 0, end = 1; first < entries.size(); first = end++) {
        while (end < entries.size() && are_equal(entries[first], entries[end])) {
            ++end;
        }
        if (end - first > 1) {
            use(entries.subspan(first, end - first));
        }
    }
}

void sort_as_unsigned(Entries entries) {
    if (!std::ranges::is_sorted(entries, {}, &IndexEntry::sorted_by)) {
        std::ranges::sort(entries, {}, &IndexEntry::sorted_by);
    }
}

class EntrySorter {
public:
    explicit EntrySorter(Relation index)
        : values_(RelationGetDescr(index)),
          columns_(make_array<SortSupportData>(IndexRelationGetNumberOfKeyAttributes(index))) {
        for (size_t i = 0; i < columns_.size(); ++i) {
            SortSupportData& column = columns_[i];
            column.ssup_cxt = CurrentMemoryContext;
            column.ssup_collation = index->rd_indcollation[i];
            column.ssup_nulls_first = (index->rd_indoption[i] & INDOPTION_NULLS_FIRST) != 0;
            column.ssup_attno = static_cast<AttrNumber>(i + 1);
            column.abbreviate = true;
            prepare_index_order(index, (index->rd_indoption[i] & INDOPTION_DESC) != 0, &column);
        }
    }

    // The entries are equal in the columns before this one.
    void sort(Entries entries, size_t position) {
        if (position == columns_.size()) {
            sort_by_row(entries);
            return;
        }
        SortSupport column = &columns_[position];
        const auto has_value = [&](IndexEntry& entry) {
            bool is_null = false;
            entry.sorted_by = index_getattr(entry.tuple, column->ssup_attno, values_, &is_null);
            return !is_null;
        };
        size_t nulls = 0;
        for (IndexEntry& entry : entries) {
            if (!has_value(entry)) {
                std::swap(entry, entries[nulls++]);
            }
        }
        if (nulls > 0 && !column->ssup_nulls_first) {
            std::rotate(entries.begin(), entries.begin() + static_cast<ptrdiff_t>(nulls), entries.end());
        }
        if (nulls > 1) {
            sort(column->ssup_nulls_first ? entries.first(nulls) : entries.last(nulls), position + 1);
        }
        sort_values(column->ssup_nulls_first ? entries.subspan(nulls) : entries.first(entries.size() - nulls),
                    position);
    }

private:
    void sort_values(Entries entries, size_t position) {
        SortSupport column = &columns_[position];
        const bool is_int32 = column->comparator == ssup_datum_int32_cmp;
        const bool is_signed = is_int32 || column->comparator == ssup_datum_signed_cmp;
        if (!is_signed && column->comparator != ssup_datum_unsigned_cmp) {
            sort_by_function(entries, position);
            return;
        }
        const Datum flipped = (is_signed ? Datum{1} << 63 : 0) ^ (column->ssup_reverse ? ~Datum{0} : 0);
        for (IndexEntry& entry : entries) {
            const Datum key = column->abbrev_converter != nullptr ? column->abbrev_converter(entry.sorted_by, column)
                                                                  : entry.sorted_by;
            entry.sorted_by = (is_int32 ? Int64GetDatum(DatumGetInt32(key)) : key) ^ flipped;
        }
        sort_as_unsigned(entries);
        for_each_tie(
            entries, [](const IndexEntry& one, const IndexEntry& other) { return one.sorted_by == other.sorted_by; },
            [&](Entries tie) {
                if (column->abbrev_converter == nullptr) {
                    sort(tie, position + 1);
                    return;
                }
                for (IndexEntry& entry : tie) {
                    bool is_null = false;
                    entry.sorted_by = index_getattr(entry.tuple, column->ssup_attno, values_, &is_null);
                }
                sort_by_function(tie, position);
            });
    }

    // The server's sort keeps within the array even if a user's comparison contradicts itself.
    void sort_by_function(Entries entries, size_t position) {
        static constexpr auto compare = [](const void* one, const void* other, void* argument) {
            auto* column = static_cast<SortSupport>(argument);
            const Datum left = static_cast<const IndexEntry*>(one)->sorted_by;
            const Datum right = static_cast<const IndexEntry*>(other)->sorted_by;
            return column->abbrev_converter != nullptr
                       ? ApplySortAbbrevFullComparator(left, false, right, false, column)
                       : ApplySortComparator(left, false, right, false, column);
        };
        CHECK_FOR_INTERRUPTS();
        SortSupport column = &columns_[position];
        qsort_arg(entries.data(), entries.size(), sizeof(IndexEntry), compare, column);
        for_each_tie(
            entries, [&](const IndexEntry& one, const IndexEntry& other) { return compare(&one, &other, column) == 0; },
            [&](Entries tie) { sort(tie, position + 1); });
    }

    static void sort_by_row(Entries entries) {
        for (IndexEntry& entry : entries) {
            entry.sorted_by = itemptr_encode(&entry.tuple->t_tid);
            entry.repeats_key = true;
        }
        sort_as_unsigned(entries);
        entries.front().repeats_key = false;
    }

    TupleDesc values_;
    std::span<SortSupportData> columns_;
};

}  // namespace

IndexTuple form_index_entry(Relation table, Relation index, HeapTuple row, ItemPointerData place) {
    TupleDesc keys = RelationGetDescr(index);
    std::array<Datum, INDEX_MAX_KEYS> values;
    std::array<bool, INDEX_MAX_KEYS> nulls;
    for (int key = 0; key < keys->natts; ++key) {
        values[key] = heap_getattr(row, index->rd_index->indkey.values[key], RelationGetDescr(table), &nulls[key]);
    }
    IndexTuple entry = index_form_tuple(keys, values.data(), nulls.data());
    entry->t_tid = place;
    return entry;
}

void sort_index_entries(Relation index, std::span<IndexEntry> entries) {
    static_assert(sizeof(Datum) == sizeof(int64));
    EntrySorter(index).sort(entries, 0);
}

}  // namespace braid::pg
