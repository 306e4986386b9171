#include "braid/exchange/distinct_rows.hpp"

#include "braid/buffer/packed_row.hpp"

namespace braid::exchange {
namespace {

uint32 hash_of(const char* row, uint32 size) {
    constexpr uint64 kOddConstant = 0x9e3779b97f4a7c15;
    uint64 hash = 0;
    for (const uint64 word : std::span(reinterpret_cast<const uint64*>(row), size / sizeof(uint64))) {
        hash = (hash ^ word) * kOddConstant;
        hash ^= hash >> 32;
    }
    return static_cast<uint32>(hash * kOddConstant >> 32);
}

}  // namespace

// The table and the rows each take a quarter of the hash memory, since their buffers grow by doubling.
DistinctRows::DistinctRows() : most_bytes_(std::min(get_hash_memory_limit(), MaxAllocSize) / 4) {
    initStringInfo(&rows_);
    initStringInfo(&table_memory_);
}

void DistinctRows::start_bucket(uint64 rows) {
    const size_t entries = std::min<size_t>(std::bit_ceil(2 * rows + 2), std::bit_floor(most_bytes_ / sizeof(Entry)));
    enlargeStringInfo(&table_memory_, static_cast<int>(entries * sizeof(Entry)));
    table_ = {reinterpret_cast<Entry*>(table_memory_.data), entries};
    first_hash_ = 0;
    hashes_per_pass_ = kHashes;
}

void DistinctRows::start_pass() {
    std::ranges::fill(table_, Entry{});
    resetStringInfo(&rows_);
    count_ = 0;
}

bool DistinctRows::add(std::span<const char> rows) {
    for (uint32 size = 0; !rows.empty(); rows = rows.subspan(size)) {
        size = buffer::RowPacker::size_of(rows.data());
        const uint32 hash = hash_of(rows.data(), size);
        if (hash >= first_hash_ && hash - first_hash_ < hashes_per_pass_ && !add_row(rows.data(), size, hash)) {
            if ((hashes_per_pass_ /= 2) == 0) {
                ereport(ERROR, errcode(ERRCODE_PROGRAM_LIMIT_EXCEEDED),
                        errmsg("too many distinct values share one hash"),
                        errhint("Raise work_mem, or set braid.enable_exchange to off."));
            }
            return false;
        }
    }
    return true;
}

bool DistinctRows::add_row(const char* row, uint32 size, uint32 hash) {
    size_t place = hash & (table_.size() - 1);
    for (; table_[place].position != 0; place = (place + 1) & (table_.size() - 1)) {
        const char* seen = rows_.data + table_[place].position - 1;
        if (table_[place].hash == hash && buffer::RowPacker::size_of(seen) == size &&
            std::memcmp(seen, row, size) == 0) {
            return true;
        }
    }
    const bool exceeds_memory = count_ > 0 && hashes_per_pass_ > 1 && rows_.len + size > most_bytes_;
    if (exceeds_memory || count_ >= table_.size() / 2) {
        return false;
    }
    table_[place] = {hash, static_cast<uint32>(rows_.len) + 1};
    appendBinaryStringInfoNT(&rows_, row, static_cast<int>(size));
    ++count_;
    return true;
}

std::span<char> DistinctRows::finish_pass() {
    first_hash_ += hashes_per_pass_;
    if (count_ < table_.size() / 8 && static_cast<size_t>(rows_.len) < most_bytes_ / 4) {
        hashes_per_pass_ = std::min(2 * hashes_per_pass_, kHashes);
    }
    return {rows_.data, static_cast<size_t>(rows_.len)};
}

}  // namespace braid::exchange
