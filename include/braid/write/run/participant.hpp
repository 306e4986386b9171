#pragma once

#include "braid/write/apply/append_applier.hpp"
#include "braid/write/pipeline/producer.hpp"
#include "braid/write/shared/shared_parts.hpp"

namespace braid::write {

// One process's pipeline, put together as the WritePlan says. The leader has one, and so has each worker.
class Participant {
public:
    // `statement` lends its tables, snapshot and partition directory. A worker that only writes has no source, and
    // only the leader has `code`.
    Participant(const SharedParts& shared, WriterId id, EState* statement, RowSource* source, CodeGraph* code);

    LeafLocks& locks() { return locks_; }
    ChangedLeafRows& changed_leaf_rows() { return changed_leaf_rows_; }
    KeyDoubts& key_doubts() { return key_doubts_; }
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
    ChangedLeafRows changed_leaf_rows_;
    KeyDoubts key_doubts_;
    AppendApplier* applier_;
    Writer writer_;
    bool is_attempt_;
    Producer* producer_ = nullptr;
};

}  // namespace braid::write
