#pragma once

#include <cstddef>
#include <cstdint>
#include <span>
#include <string_view>

namespace braid::policy {

// A set of byte strings in memory of a fixed size, which the caller owns. It never takes one key for another.
class KeySet {
public:
    enum class Result : uint8_t { Added, Present, NoRoom };

    // `slots` is zeroed, and its size a power of two.
    KeySet(std::span<uint32_t> slots, std::span<char> storage) : slots_(slots), storage_(storage) {}

    Result add(std::string_view key);
    void clear();
    [[nodiscard]] bool contains(std::string_view key) const { return slots_[slot_for(key)] != 0; }
    [[nodiscard]] bool is_full() const { return keys_ == capacity(); }
    [[nodiscard]] size_t capacity() const { return slots_.size() / 2; }

private:
    using Length = uint16_t;

    // The one that has the key, or else a free one.
    [[nodiscard]] size_t slot_for(std::string_view key) const;

    std::span<uint32_t> slots_;  // where a key starts in the storage, just after its length; or 0
    std::span<char> storage_;
    size_t used_ = 0;
    size_t keys_ = 0;
};

}  // namespace braid::policy
