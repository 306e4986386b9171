// braid.backfill_follow(), the function of a mirror's triggers. Its argument is the job's name.
// Anyone can name it in a trigger, so what it does comes from the job, whose owner had to own both tables.

#include "braid/backfill/follower.hpp"
#include "braid/backfill/mirror.hpp"
#include "braid/pg/catalog.hpp"
#include "braid/pg/catalog_version.hpp"
#include "braid/pg/nodes.hpp"
#include "braid/pg/result_rows.hpp"

namespace braid::backfill {
namespace {

struct KnownTrigger {
    Oid trigger;
    Follower* follower;
    uint64 version;  // of both tables
};

uint64 version_of(Relation table, Oid target) {
    LockRelationOid(target, RowExclusiveLock);
    return pg::catalog_version_of(RelationGetRelid(table)) + pg::catalog_version_of(target);
}

std::optional<Stream> mirror_of(Relation table, const char* job_name) {
    const std::optional<int> job = id_of_job(job_name);
    const List* tables = lcons_oid(RelationGetRelid(table), get_partition_ancestors(RelationGetRelid(table)));
    for (const Stream& stream : job ? Stream::load_all(*job) : std::span<Stream>()) {
        if (stream.is_mirror && !stream.is_swapped && list_member_oid(tables, stream.source)) {
            return stream;
        }
    }
    return std::nullopt;
}

// Null if the table is not mirrored, or no longer can be. The application's writes then go on, and a swap finds the
// difference.
Follower* follower_for(const TriggerData* event) {
    static HTAB* known_triggers = nullptr;
    if (known_triggers == nullptr) {
        HASHCTL shape{};
        shape.keysize = sizeof(Oid);
        shape.entrysize = sizeof(KnownTrigger);
        known_triggers = hash_create("braid mirrors", 16, &shape, HASH_ELEM | HASH_BLOBS);
    }
    Relation table = event->tg_relation;
    const Oid* trigger = &event->tg_trigger->tgoid;
    if (const auto* known = static_cast<KnownTrigger*>(hash_search(known_triggers, trigger, HASH_FIND, nullptr))) {
        if (known->version == version_of(table, known->follower->target())) {
            return known->follower;
        }
        MemoryContextSetParent(GetMemoryChunkContext(known->follower), TopTransactionContext);  // it may be in use
        hash_search(known_triggers, trigger, HASH_REMOVE, nullptr);
    }
    const std::optional<Stream> stream = mirror_of(table, event->tg_trigger->tgargs[0]);
    const uint64 version = stream && OidIsValid(stream->target) ? version_of(table, stream->target) : 0;
    List* identity = stream && get_rel_name(stream->target) != nullptr
                         ? mirror_identity(RelationGetRelid(table), stream->target)
                         : NIL;
    if (identity == NIL) {
        return nullptr;
    }
    MemoryContext memory = AllocSetContextCreate(CurrentMemoryContext, "braid mirror", ALLOCSET_SMALL_SIZES);
    auto* follower = pg::in_context(memory, [&] { return pg::make<Follower>(table, *stream, identity); });
    *static_cast<KnownTrigger*>(hash_search(known_triggers, trigger, HASH_ENTER, nullptr)) = {*trigger, follower,
                                                                                              version};
    MemoryContextSetParent(memory, TopMemoryContext);
    return follower;
}

void name_the_job(void* name) { errcontext("mirror of backfill job \"%s\"", static_cast<const char*>(name)); }

}  // namespace

BRAID_SQL_FUNCTION(braid_backfill_follow) {
    const auto* event = reinterpret_cast<TriggerData*>(fcinfo->context);
    if (!CALLED_AS_TRIGGER(fcinfo) || !TRIGGER_FIRED_AFTER(event->tg_event) || event->tg_trigger->tgnargs != 1 ||
        TRIGGER_FIRED_FOR_ROW(event->tg_event) == TRIGGER_FIRED_BY_TRUNCATE(event->tg_event)) {
        ereport(ERROR, errcode(ERRCODE_E_R_I_E_TRIGGER_PROTOCOL_VIOLATED),
                errmsg("braid.backfill_follow() is only for the triggers of braid.backfill_mirror()"));
    }
    ErrorContextCallback context{error_context_stack, name_the_job, event->tg_trigger->tgargs[0]};
    error_context_stack = &context;
    if (Follower* follower = follower_for(event)) {
        if (TRIGGER_FIRED_BY_TRUNCATE(event->tg_event)) {
            follower->truncate(event->tg_relation);
        } else if (TRIGGER_FIRED_BY_INSERT(event->tg_event)) {
            follower->change(event->tg_relation, nullptr, event->tg_trigslot);
        } else {
            follower->change(event->tg_relation, event->tg_trigslot,
                             TRIGGER_FIRED_BY_UPDATE(event->tg_event) ? event->tg_newslot : nullptr);
        }
    }
    error_context_stack = context.previous;
    return PointerGetDatum(nullptr);
}

}  // namespace braid::backfill
