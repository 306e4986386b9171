#pragma once

#include "braid/backfill/action.hpp"

namespace braid::backfill {

// What a worker has derived from the catalogs about a stream. It is kept until they change.
struct OpenStream {
    int number;
    Source source;
    Action* action;          // only if opened for a batch
    uint64 checked_version;  // of the catalogs, when the tables were last compared with their marks
};

enum class Opening : uint8_t { ToClaim, ForBatch };

// Locks the stream's tables. The result lasts until the next call.
OpenStream* open_stream(const Stream& stream, Opening opening);

}  // namespace braid::backfill
