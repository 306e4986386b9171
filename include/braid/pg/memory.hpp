#pragma once

#include "braid/pg/server.hpp"

namespace braid::pg {

// Objects live in the current memory context and are never destroyed: an error jumps over destructors.
template <typename T, typename... Args>
T* make(Args&&... args) {
    static_assert(std::is_trivially_destructible_v<T> && alignof(T) <= MAXIMUM_ALIGNOF);
    if constexpr (std::is_aggregate_v<T> && sizeof...(Args) > 1) {
        return new (palloc(sizeof(T))) T{std::forward<Args>(args)...};  // clang before 16 needs the braces
    } else {
        return new (palloc(sizeof(T))) T(std::forward<Args>(args)...);
    }
}

// Zero-filled.
template <typename T>
std::span<T> make_array(size_t count) {
    static_assert(std::is_trivially_copyable_v<T> && alignof(T) <= MAXIMUM_ALIGNOF);
    return {static_cast<T*>(palloc0(count * sizeof(T))), count};  // NOLINT(bugprone-sizeof-expression)
}

template <typename T>
T* copy_node(const T* node) {
    return static_cast<T*>(copyObjectImpl(node));
}

// Runs `body` with `context` current. An error leaves the switch for transaction abort to undo.
template <typename Body>
auto in_context(MemoryContext context, Body body) {
    MemoryContext previous = MemoryContextSwitchTo(context);
    if constexpr (std::is_void_v<decltype(body())>) {
        body();
        MemoryContextSwitchTo(previous);
    } else {
        auto result = body();
        MemoryContextSwitchTo(previous);
        return result;
    }
}

// Saves the call on a path that runs for every row.
inline void reset_if_used(MemoryContext context) {
    if (!context->isReset) {
        MemoryContextReset(context);
    }
}

// A segment is not zeroed if it comes from min_dynamic_shared_memory. An assertion build makes sure that nothing counts
// on zeros.
inline void poison_new_shared_memory([[maybe_unused]] void* memory, [[maybe_unused]] size_t size) {
#ifdef USE_ASSERT_CHECKING
    std::memset(memory, 0x7F, size);
#endif
}

// How much shared memory one statement may take now, without crowding other sessions out of a small /dev/shm.
size_t shared_memory_allowance();

// Whether `bytes` more shared memory would still leave much of it free. For use in parallel mode, where running out
// is an error that cannot be taken back.
bool shared_memory_is_plentiful(size_t bytes);

}  // namespace braid::pg
