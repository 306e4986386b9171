#pragma once

#include "braid/backfill/claim.hpp"
#include "braid/backfill/rescans.hpp"

namespace braid::backfill {

enum class Purpose : uint8_t { Bookkeeping, Batch };

// Returns the error, if there is one, after rolling back.
ErrorData* try_transaction(Purpose purpose, void (*body)(void*), void* argument);

template <typename Body>
ErrorData* try_transaction(Purpose purpose, Body body) {
    return try_transaction(
        purpose, [](void* argument) { (*static_cast<Body*>(argument))(); }, &body);
}

bool is_worth_retrying(const ErrorData* error);

struct Failure {
    const ErrorData* error = nullptr;
    std::optional<KeyRange> range{};
    KeyValue key = NIL;  // if the error is that of the rows with one key
};

// Runs the batch that a worker has claimed. If it fails, ever smaller parts of it run, until one key is left to blame.
class Attempts {
public:
    Attempts();

    // The failure lasts until the next call.
    Failure run(const Claim& claim);

private:
    MemoryContext memory_;
    RescanWatch rescans_;
    int64 rows_among_locks_ = INT64_MAX;
};

}  // namespace braid::backfill
