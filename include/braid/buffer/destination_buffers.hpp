#pragma once

#include <cstddef>
#include <cstdint>
#include <span>

namespace braid::buffer {

// A run of whole rows, stored right behind this header. A batch is a chain of segments. The link is a distance, so
// a chain is valid at any address.
struct alignas(8) Segment {
    int32_t distance_to_next;
    uint32_t capacity;
    uint32_t used;

    char* rows() { return reinterpret_cast<char*>(this + 1); }
    Segment* next() {
        return distance_to_next == 0 ? nullptr
                                     : reinterpret_cast<Segment*>(reinterpret_cast<char*>(this) + distance_to_next);
    }
};

// The rows that one producer holds for one destination.
struct Pending {
    Segment* first;
    Segment* current;
    uint32_t bytes;
    uint32_t weight;
    uint32_t rows;

    [[nodiscard]] size_t flat_size() const { return sizeof(Segment) + bytes; }
    // Writes the rows as a single segment of flat_size() bytes.
    void flatten_into(void* memory) const;
    // Forgets the rows. The segments stay for the next batch, so a busy destination keeps reusing warm memory.
    void clear();
};

// A buffer for each destination, all carved on demand from one block, so that memory does not grow with the number
// of destinations. The caller owns both spans.
class DestinationBuffers {
public:
    DestinationBuffers(std::span<char> block, std::span<Pending> destinations);

    // Returns room for a row, whose size is a multiple of 8; or null when the block is used up. Then the caller
    // sends off every destination's rows and calls reset().
    char* append(size_t destination, uint32_t size, uint32_t weight) {
        Pending& pending = destinations_[destination];
        if ((pending.current == nullptr || pending.current->capacity - pending.current->used < size) &&
            !advance(pending, size)) {
            return nullptr;
        }
        char* row = pending.current->rows() + pending.current->used;
        pending.current->used += size;
        pending.bytes += size;
        pending.weight += weight;
        ++pending.rows;
        return row;
    }

    void reset();

    Pending& operator[](size_t destination) { return destinations_[destination]; }
    [[nodiscard]] size_t peak_bytes() const { return peak_; }

private:
    bool advance(Pending& pending, uint32_t size);

    std::span<char> block_;
    std::span<Pending> destinations_;
    size_t carved_ = 0;
    size_t peak_ = 0;
};

}  // namespace braid::buffer
