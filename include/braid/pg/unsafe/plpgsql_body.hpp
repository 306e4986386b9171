#pragma once

#include "braid/pg/function_body.hpp"

namespace braid::pg {

// As read_sql_body(), for PL/pgSQL. `row_type` is that of a trigger's table, and invalid for any other function.
FunctionBody read_plpgsql_body(FuncExpr* call, Oid row_type);

}  // namespace braid::pg
