#include "braid/policy/key_set.hpp"

#include <cassert>
#include <cstring>
#include <functional>
#include <limits>

namespace braid::policy {

KeySet::Result KeySet::add(std::string_view key) {
    assert((slots_.size() & (slots_.size() - 1)) == 0 && keys_ <= capacity());
    const size_t mask = slots_.size() - 1;
    size_t slot = std::hash<std::string_view>{}(key)&mask;
    for (; slots_[slot] != 0; slot = (slot + 1) & mask) {
        const char* stored = storage_.data() + slots_[slot];
        Length length = 0;
        std::memcpy(&length, stored - sizeof(length), sizeof(length));
        if (key == std::string_view(stored, length)) {
            return Result::Present;
        }
    }
    if (keys_ == capacity() || key.size() > std::numeric_limits<Length>::max() ||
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
