#pragma once

#include "braid/pg/server.hpp"
#include "braid/policy/key_set.hpp"

namespace braid::write {

// Queues the server's check of a foreign key only for the first row with each value. That check locks the referenced
// row until the transaction ends, which covers all other rows with the same bytes.
//
// The server skips the check of a row that has been deleted. So this is only for checks that run when the statement
// ends, with no trigger of the user's before them.
class ForeignKeyFilter {
public:
    explicit ForeignKeyFilter(size_t memory_bytes);

    // The leaf's keys, for the functions below. A deferrable one cannot be filtered.
    static List* keys_of(ResultRelInfo* leaf, bool deferrable_too);

    // Turns off, in the statement's own copy, each trigger whose key has been queued before.
    void hide_known_keys(const List* keys, TupleTableSlot* row);
    static void hide_all(const List* keys);
    static void show_all(const List* keys);

    // Raises an error if a row that stands for others is gone, which takes a function that lies about being STABLE.
    void verify_witnesses() const;

private:
    struct Witness {
        Oid table;
        ItemPointerData row;
    };

    policy::KeySet seen_;
    std::span<Witness> witnesses_;
    size_t witness_count_ = 0;
    StringInfoData image_{};
};

}  // namespace braid::write
