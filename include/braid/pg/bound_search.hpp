#pragma once

#include "braid/pg/server.hpp"

namespace braid::pg {

// Finds the partition of one partitioned table that takes a key. This follows get_partition_for_tuple().
class BoundSearch {
public:
    BoundSearch(PartitionKey key, PartitionDesc partitions);

    // An index into the partition descriptor, or -1 when no partition takes the key.
    int find(Datum* values, bool* nulls) {
        const int found = integer_width_ != 0 && !nulls[0] ? find_integer(values[0]) : find_any(values, nulls);
        return found >= 0 ? found : default_partition_;
    }

private:
    // Equal bytes are equal under every operator class and collation, so short list keys are remembered as bytes.
    struct RememberedKey {
        std::array<uint64, 2> bytes;
        int32 length_plus_one;
        int32 partition;
    };

    [[nodiscard]] int64 as_integer(Datum value) const {
        if (integer_width_ == sizeof(int64)) {
            return DatumGetInt64(value);
        }
        return integer_width_ == sizeof(int32) ? DatumGetInt32(value) : DatumGetInt16(value);
    }

    [[nodiscard]] int find_integer(Datum value) const {
        const int64 key = as_integer(value);
        // Without branches, which keys in random order would mispredict.
        const int64* last_at_or_below = integer_bounds_.data();
        for (size_t length = integer_bounds_.size(); length > 1; length -= length / 2) {
            last_at_or_below += last_at_or_below[length / 2] <= key ? length / 2 : 0;
        }
        const ptrdiff_t position = last_at_or_below - integer_bounds_.data();
        if (is_list_) {
            return *last_at_or_below == key ? integer_partitions_[position] : -1;
        }
        return integer_partitions_[position + (*last_at_or_below <= key ? 1 : 0)];
    }

    void prepare_integer_bounds();
    int find_any(Datum* values, bool* nulls);
    int find_in_list(Datum value);
    [[nodiscard]] int search_list(Datum value) const;

    PartitionKey key_;
    PartitionBoundInfo bounds_;  // null when there are no partitions
    int default_partition_ = -1;
    bool is_list_;
    int integer_width_ = 0;  // set when the key is one column that compares as an integer
    std::span<int64> integer_bounds_;
    const int* integer_partitions_ = nullptr;
    std::span<RememberedKey> remembered_;
};

}  // namespace braid::pg
