#include "braid/backfill/open_stream.hpp"

#include "braid/pg/catalog_version.hpp"
#include "braid/pg/nodes.hpp"

namespace braid::backfill {

OpenStream* open_stream(const Stream& stream, Opening opening) {
    static MemoryContext memory = nullptr;
    static List* streams = NIL;
    static uint64 version = 0;
    if (memory == nullptr) {
        memory = AllocSetContextCreate(TopMemoryContext, "braid open streams", ALLOCSET_DEFAULT_SIZES);
    }
    LockRelationOid(stream.source, AccessShareLock);
    if (opening == Opening::ForBatch && OidIsValid(stream.target)) {
        LockRelationOid(stream.target, RowExclusiveLock);
    }
    if (std::exchange(version, pg::catalog_version()) != pg::catalog_version()) {
        streams = NIL;
        MemoryContextReset(memory);
    }
    const uint64 complete_version = std::exchange(version, 0);  // what an error leaves behind goes with the next call
    OpenStream* open = nullptr;
    for (OpenStream* known : pg::each<OpenStream*>(streams)) {
        open = known->number == stream.number ? known : open;
    }
    pg::in_context(memory, [&] {
        if (open == nullptr) {
            open = pg::make<OpenStream>(stream.number, Source::reopen(stream), nullptr, uint64{0});
            streams = lappend(streams, open);
        }
        if (opening == Opening::ForBatch && open->action == nullptr) {
            open->action = pg::make<Action>(stream, open->source);
        }
    });
    version = complete_version;
    return open;
}

}  // namespace braid::backfill
