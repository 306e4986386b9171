#include "braid/write/plan/foreign_key.hpp"

#include "braid/pg/catalog.hpp"
#include "braid/pg/compat.hpp"
#include "braid/pg/memory.hpp"
#include "braid/write/plan/code_uses.hpp"

namespace braid::write {
namespace {

struct ColumnType {
    Oid base = InvalidOid;
    bool compares_bytes = true;

    ColumnType(Oid table, AttrNumber number) {
        if (HeapTuple row = SearchSysCacheAttNum(table, number); HeapTupleIsValid(row)) {
            const auto* column = reinterpret_cast<Form_pg_attribute>(GETSTRUCT(row));
            base = getBaseType(column->atttypid);
            compares_bytes = !OidIsValid(column->attcollation) || get_collation_isdeterministic(column->attcollation);
            ReleaseSysCache(row);
        }
    }

    [[nodiscard]] bool is_integer() const { return base == INT2OID || base == INT4OID || base == INT8OID; }
    [[nodiscard]] bool is_text() const { return base == TEXTOID || base == VARCHAROID; }
};

// An array or a row could be compared by a user's function.
bool compare_plainly(const ColumnType& own, const ColumnType& referenced, Oid operator_class, Oid collation) {
    const bool are_alike = (OidIsValid(own.base) && own.base == referenced.base) ||
                           (own.is_integer() && referenced.is_integer()) || (own.is_text() && referenced.is_text());
    const Oid compared = get_opclass_input_type(operator_class);
    return are_alike && own.compares_bytes && referenced.compares_bytes &&
           (!OidIsValid(collation) || get_collation_isdeterministic(collation)) && is_built_in(operator_class) &&
           (compared == ANYENUMOID || get_typtype(compared) == TYPTYPE_BASE);
}

// The server's check is a query that the table's owner runs, and it fails without these privileges. A partition could
// be among the tables that the statement writes.
bool is_plain_parent(Oid parent) {
    bool is_plain = false;
    pg::with_cached_row<Form_pg_class>(RELOID, parent, [&](HeapTuple /*row*/, Form_pg_class form) {
        const auto may = [&](AclMode mode) {
            bool is_missing = false;
            return pg_class_aclcheck_ext(parent, form->relowner, mode, &is_missing) == ACLCHECK_OK;
        };
        is_plain = form->relkind == RELKIND_RELATION && form->relam == HEAP_TABLE_AM_OID && !form->relispartition &&
                   may(ACL_SELECT) && may(ACL_UPDATE) && pg::may_use_schema(form->relnamespace, form->relowner);
    });
    return is_plain;
}

// A later statement may delete the parent, and a trigger or rule keep its action from the rows. Only a check that is
// still to come would notice.
bool needs_late_check(const FormData_pg_constraint* key) {
    const auto acts = [](char action) {
        return action != FKCONSTR_ACTION_NOACTION && action != FKCONSTR_ACTION_RESTRICT;
    };
    return key->condeferrable && (acts(key->confdeltype) || acts(key->confupdtype));
}

bool find_index_positions(const FormData_pg_constraint* constraint, std::span<const AttrNumber> referenced,
                          ForeignKey* key) {
    int found = 0;
    pg::with_cached_row<Form_pg_index>(INDEXRELID, constraint->conindid, [&](HeapTuple row, Form_pg_index index) {
        const std::span<const Oid> classes = pg::oids_in(pg::column_of(row, INDEXRELID, Anum_pg_index_indclass));
        const std::span<const Oid> collations = pg::oids_in(pg::column_of(row, INDEXRELID, Anum_pg_index_indcollation));
        for (int position = 0; position < index->indnkeyatts && index->indnkeyatts == key->column_count; ++position) {
            const size_t i = std::ranges::find(referenced, index->indkey.values[position]) - referenced.begin();
            if (i < referenced.size() && index->indisvalid &&
                compare_plainly({constraint->conrelid, key->columns[i]}, {constraint->confrelid, referenced[i]},
                                classes[position], collations[position])) {
                key->index_positions[i] = position;
                ++found;
            }
        }
    });
    return found == key->column_count;
}

void append_bytes(StringInfo image, const void* bytes, size_t size) {
    appendBinaryStringInfoNT(image, static_cast<const char*>(bytes), static_cast<int>(size));
}

}  // namespace

ForeignKey ForeignKey::of(Oid constraint) {
    ForeignKey key{};
    key.root_constraint = pg::root_constraint_of(constraint);
    pg::with_cached_row<Form_pg_constraint>(CONSTROID, constraint, [&](HeapTuple row, Form_pg_constraint form) {
        std::array<AttrNumber, INDEX_MAX_KEYS> referenced{};
        DeconstructFkConstraintRow(row, &key.column_count, key.columns.data(), referenced.data(), nullptr, nullptr,
                                   nullptr, nullptr, nullptr);
        key.parent = form->confrelid;
        key.matches_fully = form->confmatchtype != FKCONSTR_MATCH_SIMPLE;
        if (key.parent != form->conrelid && !needs_late_check(form) &&
            pg::access_method_of(form->conindid) == BTREE_AM_OID && is_plain_parent(key.parent) &&
            find_index_positions(form, std::span(referenced).first(key.column_count), &key)) {
            key.plain_index = form->conindid;
        }
    });
    return key;
}

std::string_view ForeignKey::image_of(TupleTableSlot* row, StringInfo memory) const {
    resetStringInfo(memory);
    append_bytes(memory, &root_constraint, sizeof(Oid));
    for (const AttrNumber number : std::span(columns).first(column_count)) {
        bool is_null = false;
        const Datum value = slot_getattr(row, number, &is_null);
        const FormData_pg_attribute* column = TupleDescAttr(row->tts_tupleDescriptor, number - 1);
        append_bytes(memory, &is_null, sizeof(is_null));
        if (!is_null && column->attbyval) {
            append_bytes(memory, &value, sizeof(value));
        } else if (!is_null) {
            append_bytes(memory, DatumGetPointer(value), datumGetSize(value, false, column->attlen));
        }
    }
    return {memory->data, static_cast<size_t>(memory->len)};
}

policy::KeySet make_key_set(size_t memory_bytes) {
    constexpr size_t kBytesPerSlot = 32;
    constexpr size_t kStoredBytesPerSlot = 20;
    const size_t slots = std::bit_floor(memory_bytes / kBytesPerSlot);
    const size_t storage = slots * kStoredBytesPerSlot;
    return {pg::make_array<uint32>(slots), {static_cast<char*>(palloc(storage)), storage}};
}

bool checks_new_keys(const Trigger& trigger) {
    return trigger.tgfoid == F_RI_FKEY_CHECK_INS && trigger.tgisinternal && pg::trigger_is_enabled(trigger.tgenabled);
}

}  // namespace braid::write
