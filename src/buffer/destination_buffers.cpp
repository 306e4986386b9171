#include "braid/buffer/destination_buffers.hpp"

#include <algorithm>
#include <cassert>
#include <cstring>
#include <new>

namespace braid::buffer {
namespace {

// Segments grow with their batch, which keeps the unused share of the block near a fifth.
constexpr uint32_t kSmallestSegment = 1024;
constexpr uint32_t kLargestSegment = 16 * 1024;

void link(Segment* from, Segment* to) {
    from->distance_to_next =
        to == nullptr ? 0 : static_cast<int32_t>(reinterpret_cast<char*>(to) - reinterpret_cast<char*>(from));
}

}  // namespace

void Pending::flatten_into(void* memory) const {
    char* out = (new (memory) Segment{0, bytes, bytes})->rows();
    for (Segment* segment = first; segment != nullptr; segment = segment->next()) {
        std::memcpy(out, segment->rows(), segment->used);
        out += segment->used;
    }
    assert(out == static_cast<char*>(memory) + flat_size());
}

void Pending::clear() {
    for (Segment* segment = first; segment != nullptr; segment = segment->next()) {
        segment->used = 0;
    }
    *this = {first, first, 0, 0, 0};
}

DestinationBuffers::DestinationBuffers(std::span<char> block, std::span<Pending> destinations)
    : block_(block), destinations_(destinations) {
    reset();
}

void DestinationBuffers::reset() {
    std::ranges::fill(destinations_, Pending{});
    carved_ = 0;
}

bool DestinationBuffers::advance(Pending& pending, uint32_t size) {
    assert(size % 8 == 0);
    Segment* spare = pending.current == nullptr ? nullptr : pending.current->next();
    if (spare != nullptr && spare->capacity >= size) {
        pending.current = spare;
        return true;
    }
    const uint32_t capacity = std::max(size, std::clamp(pending.bytes / 16 * 8, kSmallestSegment, kLargestSegment));
    if (carved_ + sizeof(Segment) + capacity > block_.size()) {
        return false;
    }
    auto* segment = new (block_.data() + carved_) Segment{0, capacity, 0};
    carved_ += sizeof(Segment) + capacity;
    peak_ = std::max(peak_, carved_);

    link(segment, spare);
    if (pending.current == nullptr) {
        pending.first = segment;
    } else {
        link(pending.current, segment);
    }
    pending.current = segment;
    return true;
}

}  // namespace braid::buffer
