#pragma once

#include "braid/pg/catalog.hpp"

namespace braid::pg {

// CREATE TABLE AS and REFRESH MATERIALIZED VIEW reach the executor as a SELECT whose receiver stores the rows. The
// receivers' structs are private to createas.c and matview.c, so these mirror their first fields.
struct IntoReceiver {
    DestReceiver receiver;
    IntoClause* into;
    Relation table;
    ObjectAddress address;
};

struct RefreshReceiver {
    DestReceiver receiver;
    Oid transient_table;
};

inline bool fills_new_table(const DestReceiver* receiver) {
    return receiver->mydest == DestIntoRel || receiver->mydest == DestTransientRel;
}

struct NewTable {
    Oid oid;
    bool is_frozen;
};

// The table that takes the rows. Unless this is a refresh, the receiver must have been started.
inline NewTable table_of(const DestReceiver* receiver) {
    Assert(fills_new_table(receiver));
    if (receiver->mydest == DestIntoRel) {
        return {reinterpret_cast<const IntoReceiver*>(receiver)->address.objectId, false};
    }
    return {reinterpret_cast<const RefreshReceiver*>(receiver)->transient_table, true};
}

// The table or materialized view that the user named. The receiver has been started.
inline Oid table_filled_by(const DestReceiver* receiver) {
    Oid view = table_of(receiver).oid;
    if (receiver->mydest == DestTransientRel) {
        with_cached_row<Form_pg_class>(RELOID, view,
                                       [&](HeapTuple /*row*/, Form_pg_class form) { view = form->relrewrite; });
    }
    return view;
}

}  // namespace braid::pg
