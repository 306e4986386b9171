#include "braid/pg/bound_search.hpp"

#include "braid/pg/memory.hpp"

namespace braid::pg {
namespace {

constexpr int kRememberedKeyBits = 8;

bool compares_as_integer(Oid comparison) {
    constexpr std::array<Oid, 6> kComparisons{F_BTINT2CMP, F_BTINT4CMP,     F_BTINT8CMP,
                                              F_DATE_CMP,  F_TIMESTAMP_CMP, F_TIMESTAMPTZ_CMP};
    return std::ranges::find(kComparisons, comparison) != kComparisons.end();
}

}  // namespace

BoundSearch::BoundSearch(PartitionKey key, PartitionDesc partitions)
    : key_(key),
      bounds_(partitions->nparts > 0 ? partitions->boundinfo : nullptr),
      is_list_(key->strategy == PARTITION_STRATEGY_LIST) {
    if (bounds_ == nullptr) {
        return;
    }
    default_partition_ = bounds_->default_index;
    if (key->partnatts == 1 && compares_as_integer(key->partsupfunc[0].fn_oid)) {
        prepare_integer_bounds();
    } else if (is_list_ && key->parttyplen[0] == -1) {
        remembered_ = make_array<RememberedKey>(size_t{1} << kRememberedKeyBits);
    }
}

// MINVALUE can only be the first range bound and MAXVALUE only the last, so the finite ones are contiguous.
void BoundSearch::prepare_integer_bounds() {
    const auto is_finite = [&](int bound) {
        return is_list_ || bounds_->kind[bound][0] == PARTITION_RANGE_DATUM_VALUE;
    };
    const int first = bounds_->ndatums > 0 && !is_finite(0) ? 1 : 0;
    const int end = bounds_->ndatums - (bounds_->ndatums > 0 && !is_finite(bounds_->ndatums - 1) ? 1 : 0);
    if (first >= end) {
        return;
    }
    integer_width_ = key_->parttyplen[0];
    integer_bounds_ = make_array<int64>(end - first);
    integer_partitions_ = bounds_->indexes + first;
    for (int bound = first; bound < end; ++bound) {
        integer_bounds_[bound - first] = as_integer(bounds_->datums[bound][0]);
    }
}

int BoundSearch::find_any(Datum* values, bool* nulls) {
    if (bounds_ == nullptr) {
        return -1;
    }
    if (is_list_) {
        return nulls[0] ? bounds_->null_index : find_in_list(values[0]);
    }
    if (key_->strategy == PARTITION_STRATEGY_HASH) {
        const uint64 hash =
            compute_partition_hash_value(key_->partnatts, key_->partsupfunc, key_->partcollation, values, nulls);
        return bounds_->indexes[hash % bounds_->nindexes];
    }
    if (std::any_of(nulls, nulls + key_->partnatts, [](bool is_null) { return is_null; })) {
        return -1;
    }
    bool is_equal = false;
    return bounds_->indexes[1 + partition_range_datum_bsearch(key_->partsupfunc, key_->partcollation, bounds_,
                                                              key_->partnatts, values, &is_equal)];
}

int BoundSearch::find_in_list(Datum value) {
    const char* text = DatumGetPointer(value);
    RememberedKey probe{};
    if (remembered_.empty() || VARATT_IS_EXTERNAL(text) || VARATT_IS_COMPRESSED(text) ||
        VARSIZE_ANY_EXHDR(text) > sizeof(probe.bytes)) {
        return search_list(value);
    }
    const size_t length = VARSIZE_ANY_EXHDR(text);
    for (size_t i = 0; i < length; ++i) {
        probe.bytes[i / 8] |= uint64{static_cast<uint8>(VARDATA_ANY(text)[i])} << (i % 8 * 8);
    }
    probe.length_plus_one = static_cast<int32>(length) + 1;

    constexpr uint64 kGoldenRatio = 0x9E3779B97F4A7C15;
    RememberedKey& known = remembered_[((probe.bytes[0] + probe.bytes[1]) * kGoldenRatio) >> (64 - kRememberedKeyBits)];
    if (known.length_plus_one != probe.length_plus_one || known.bytes[0] != probe.bytes[0] ||
        known.bytes[1] != probe.bytes[1]) {
        probe.partition = search_list(value);
        known = probe;
    }
    return known.partition;
}

int BoundSearch::search_list(Datum value) const {
    bool is_equal = false;
    const int bound = partition_list_bsearch(key_->partsupfunc, key_->partcollation, bounds_, value, &is_equal);
    return bound >= 0 && is_equal ? bounds_->indexes[bound] : -1;
}

}  // namespace braid::pg
