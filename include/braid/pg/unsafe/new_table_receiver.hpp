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

// The table or materialized view that the user named. The receiver has been started.
inline Oid table_filled_by(const DestReceiver* receiver) {
    Assert(fills_new_table(receiver));
    if (receiver->mydest == DestIntoRel) {
        return reinterpret_cast<const IntoReceiver*>(receiver)->address.objectId;
    }
    Oid view = InvalidOid;
    with_cached_row<Form_pg_class>(RELOID, reinterpret_cast<const RefreshReceiver*>(receiver)->transient_table,
                                   [&](HeapTuple /*row*/, Form_pg_class form) { view = form->relrewrite; });
    return view;
}

}  // namespace braid::pg
