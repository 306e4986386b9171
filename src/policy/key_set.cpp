#include "braid/policy/key_set.hpp"

#include <algorithm>
#include <cassert>
#include <cstring>
#include <functional>
#include <limits>

namespace braid::policy {

size_t KeySet::slot_for(std::string_view key) const {
    assert((slots_.size() & (slots_.size() - 1)) == 0 && keys_ <= capacity());
    const size_t mask = slots_.size() - 1;
    size_t slot = std::hash<std::string_view>{}(key)&mask;
    for (; slots_[slot] != 0; slot = (slot + 1) & mask) {
        const char* stored = storage_.data() + slots_[slot];
        Length length = 0;
        std::memcpy(&length, stored - sizeof(length), sizeof(length));
        if (key == std::string_view(stored, length)) {
            break;
        }
    }
    return slot;
}

void KeySet::clear() {
    std::ranges::fill(slots_, 0);
    used_ = keys_ = 0;
}

KeySet::Result KeySet::add(std::string_view key) {
    const size_t slot = slot_for(key);
    if (slots_[slot] != 0) {
        return Result::Present;
    }
    if (is_full() || key.size() > std::numeric_limits<Length>::max() ||
        used_ + sizeof(Length) + key.size() > storage_.size()) {
        return Result::NoRoom;
    }
    const auto length = static_cast<Length>(key.size());
    std::memcpy(storage_.data() + used_, &length, sizeof(length));
    used_ += sizeof(length);
    slots_[slot] = static_cast<uint32_t>(used_);
    used_ += key.copy(storage_.data() + used_, length);
    ++keys_;
    return Result::Added;
}

}  // namespace braid::policy
