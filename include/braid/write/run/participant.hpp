#pragma once

#include "braid/write/pipeline/producer.hpp"
#include "braid/write/shared/shared_parts.hpp"

namespace braid::write {

// One process's pipeline, put together as the WritePlan says. The leader has one, and so has each worker.
class Participant {
public:
    // `statement` lends its tables, snapshot and partition directory. A worker that only writes has no source.
    Participant(const SharedParts& shared, WriterId id, EState* statement, RowSource* source);

    LeafLocks& locks() { return locks_; }
    DeferredRows& deferred_rows() { return deferred_rows_; }
    Writer& writer() { return writer_; }
    Producer& producer() {
        Assert(producer_ != nullptr);
        return *producer_;
    }

    // After its last round.
    void close();

private:
    EState* estate_;
    ResultRelInfo root_;
    LeafLocks locks_;
    DeferredRows deferred_rows_;
    RowApplier* applier_;
    Writer writer_;
    Producer* producer_ = nullptr;
};

}  // namespace braid::write
