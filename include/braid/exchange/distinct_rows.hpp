#pragma once

#include "braid/pg/server.hpp"

namespace braid::exchange {

// Finds the distinct ones among a bucket's packed rows, by their bytes. If they do not fit in memory, it takes several
// passes over the bucket, each for one range of hashes.
class DistinctRows {
public:
    DistinctRows();

    void start_bucket(uint64 rows);
    [[nodiscard]] bool has_more_passes() const { return first_hash_ < kHashes; }
    void start_pass();
    // False if the pass has to start again, which it then does with a narrower range.
    bool add(std::span<const char> rows);
    // Valid until the next pass.
    std::span<char> finish_pass();

private:
    static constexpr uint64 kHashes = uint64{1} << 32;

    struct Entry {
        uint32 hash;
        uint32 position;  // of its row in `rows_`, counted from 1; 0 for a free entry
    };

    bool add_row(const char* row, uint32 size, uint32 hash);

    size_t most_bytes_;
    StringInfoData rows_{};
    StringInfoData table_memory_{};
    std::span<Entry> table_;
    size_t count_ = 0;
    uint64 first_hash_ = kHashes;
    uint64 hashes_per_pass_ = kHashes;
};

}  // namespace braid::exchange
