#pragma once

#include "braid/backfill/source.hpp"

namespace braid::backfill {

// What a stream does with each batch: its own statement, or a copy.
class Action {
public:
    // Raises an error if the statement cannot serve. Locks the tables that it names.
    Action(const Stream& stream, const Source& source);

    // The table that it writes, if that shows.
    [[nodiscard]] Oid target() const { return target_; }
    // As in pg_trigger.tgtype.
    [[nodiscard]] int16 trigger_events() const { return trigger_events_; }
    [[nodiscard]] bool may_insert() const { return TRIGGER_FOR_INSERT(trigger_events_); }
    // Whether each row that it counts is a new one.
    [[nodiscard]] bool only_inserts() const { return only_inserts_; }

    // Returns the statement's count of rows.
    int64 run(EphemeralNamedRelation batch);

private:
    [[nodiscard]] ParamListInfo lowest_and_highest(EphemeralNamedRelation batch) const;

    const char* sql_;
    Source::KeyColumn first_key_;
    bool is_plain_copy_;
    Oid target_ = InvalidOid;
    int16 trigger_events_ = 0;
    bool only_inserts_ = false;
    bool reads_parameters_ = false;
    SPIPlanPtr plan_ = nullptr;
    SPIPlanPtr pipeline_plan_ = nullptr;
};

// Those of the source that a copy names: all but the ones that are generated in the target. A source column with no
// place in the target is an error, because its data would be lost.
List* copied_columns(const Stream& stream);

}  // namespace braid::backfill
