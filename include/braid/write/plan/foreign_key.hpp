#pragma once

#include "braid/pg/server.hpp"
#include "braid/policy/key_set.hpp"

namespace braid::write {

// A foreign key as one table has it.
struct ForeignKey {
    Oid root_constraint;  // partitions share their parent's
    int column_count;
    std::array<AttrNumber, INDEX_MAX_KEYS> columns;

    // Set if looking the key up in this B-tree, as any role, gives the answer of the server's own check.
    Oid plain_index;
    Oid parent;
    std::array<uint8, INDEX_MAX_KEYS> index_positions;  // of the columns
    bool matches_fully;

    // It reads only the catalogs, and has no columns if the constraint is gone.
    static ForeignKey of(Oid constraint);

    [[nodiscard]] bool is_plain() const { return OidIsValid(plain_index); }
    // Every value carries its own length, so different keys give different images.
    std::string_view image_of(TupleTableSlot* row, StringInfo memory) const;
};

// For images. It leaves room for twelve more bytes for each key that it can hold.
policy::KeySet make_key_set(size_t memory_bytes);

// Whether this is the server's check of a new row's key, and fires in this session.
bool checks_new_keys(const Trigger& trigger);

}  // namespace braid::write
