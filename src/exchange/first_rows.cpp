#include "braid/exchange/first_rows.hpp"

#include "braid/pg/memory.hpp"

namespace braid::exchange {
namespace {

// Many groups share a hash if only some of their keys can be hashed.
constexpr size_t kMostProbes = 8;

}  // namespace

// There are three buffers. Each grows by doubling, and the two for rows can overshoot by a piece.
FirstRows::FirstRows(const Sort* order, int group_columns, const buffer::RowPacker* packer, TupleTableSlot* spare)
    : keys_(pg::make_array<SortSupportData>(order->numCols)),
      group_columns_(group_columns),
      packer_(packer),
      best_(spare),
      most_bytes_(std::min(get_hash_memory_limit(), MaxAllocSize) / 8) {
    for (size_t i = 0; i < keys_.size(); ++i) {
        keys_[i].ssup_cxt = CurrentMemoryContext;
        keys_[i].ssup_collation = order->collations[i];
        keys_[i].ssup_nulls_first = order->nullsFirst[i];
        keys_[i].ssup_attno = order->sortColIdx[i];
        PrepareSortSupportFromOrderingOp(order->sortOperators[i], &keys_[i]);
    }
    initStringInfo(&candidates_);
    initStringInfo(&survivors_);
    initStringInfo(&table_memory_);
}

void FirstRows::start_bucket(uint64 rows) {
    const size_t entries = std::min<size_t>(std::bit_ceil(2 * rows + 2), std::bit_floor(most_bytes_ / sizeof(Entry)));
    enlargeStringInfo(&table_memory_, static_cast<int>(entries * sizeof(Entry)));
    table_ = {reinterpret_cast<Entry*>(table_memory_.data), entries};
    std::ranges::fill(table_, Entry{});
    candidates_.len = survivors_.len = 0;
    groups_ = 0;
}

bool FirstRows::is_full() const {
    return groups_ > table_.size() / 2 || std::cmp_greater(candidates_.len + survivors_.len, most_bytes_);
}

// With the row in `best_`.
int FirstRows::compare(TupleTableSlot* row, std::span<SortSupportData> keys) const {
    for (SortSupportData& key : keys) {
        const int column = key.ssup_attno - 1;
        if (const int order = ApplySortComparator(row->tts_values[column], row->tts_isnull[column],
                                                  best_->tts_values[column], best_->tts_isnull[column], &key);
            order != 0) {
            return order;
        }
    }
    return 0;
}

void FirstRows::add(const char* packed, TupleTableSlot* row, uint32 hash) {
    for (size_t probe = 0; probe < kMostProbes; ++probe) {
        Entry& entry = table_[(hash + probe) & (table_.size() - 1)];
        if (entry.position == 0) {
            ++groups_;
            make_best(&entry, packed, hash);
            return;
        }
        if (entry.hash != hash) {
            continue;
        }
        packer_->unpack(best_of(entry), best_);
        if (compare(row, keys_.first(group_columns_)) != 0) {
            continue;
        }
        const int order = compare(row, keys_.subspan(group_columns_));
        if (order < 0) {
            make_best(&entry, packed, hash);
        } else if (order == 0) {
            let_through(packed);  // rank() keeps both
        }
        return;
    }
    let_through(packed);
}

void FirstRows::make_best(Entry* entry, const char* packed, uint32 hash) {
    *entry = {hash, static_cast<uint32>(candidates_.len) + 1};
    appendBinaryStringInfoNT(&candidates_, packed, static_cast<int>(buffer::RowPacker::size_of(packed)));
}

void FirstRows::let_through(const char* packed) {
    appendBinaryStringInfoNT(&survivors_, packed, static_cast<int>(buffer::RowPacker::size_of(packed)));
}

std::span<char> FirstRows::take() {
    for (Entry* entry = table_.data(); groups_ > 0; ++entry) {
        if (entry->position != 0) {
            let_through(best_of(std::exchange(*entry, {})));
            --groups_;
        }
    }
    candidates_.len = 0;
    return {survivors_.data, static_cast<size_t>(std::exchange(survivors_.len, 0))};
}

}  // namespace braid::exchange
