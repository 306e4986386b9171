#include "tables.hpp"

#include "text.hpp"

#include <stdexcept>

void create_target(support::Connection& db) {
    db.exec(
        "CREATE TABLE t (id bigint, k int, v text, PRIMARY KEY (id, k)) PARTITION BY LIST (k);"
        "ALTER TABLE t ALTER v SET STORAGE EXTERNAL;"
        "CREATE TABLE td PARTITION OF t DEFAULT");
    for (int k = 0; k < 4; ++k) db.exec(compose("CREATE TABLE t{} PARTITION OF t FOR VALUES IN ({})", k, k));
}

void create_source(support::Connection& db, int rows, const std::string& k, const std::string& v) {
    // Uncompressed, or repeated text would shrink to a value that no target has to store out of line.
    db.exec("CREATE TABLE s (id bigint, k int, v text); ALTER TABLE s ALTER v SET STORAGE EXTERNAL");
    db.exec(
        compose("SET braid.enable_write = off; INSERT INTO s SELECT id, ({})::int, ({})::text "
                "FROM generate_series(1, {}::bigint) id; RESET braid.enable_write; ANALYZE s",
                k, v, rows));
}

std::string toasted_every(int nth) {
    return compose("repeat(md5(id::text), CASE WHEN id % {} = 0 THEN 150 + id::int % 200 ELSE 1 END)", nth);
}

std::string IndexKind::create_on(const std::string& table) const {
    return compose("CREATE INDEX ON {} USING {} (({}))", table, method, key);
}

const std::vector<IndexKind>& index_kinds() {
    static const std::vector<IndexKind> kinds = {
        {"hash", "id * 3", "id", "= bucket * 3"},
        {"gist", "int8range(id, id + 1)", "id / 256", "&& int8range(bucket * 256, bucket * 256 + 256)"},
        {"spgist", "int8range(-id - 1, -id)", "id / 256", "&& int8range(-bucket * 256 - 256, -bucket * 256)"},
        {"gin", "ARRAY[id % 8, 8 + id / 4]", "id % 8", "@> ARRAY[bucket]"},
        {"brin", "id / 8192", "id / 8192", "= bucket"},
    };
    return kinds;
}

const IndexKind& index_kind(const std::string& method) {
    for (const IndexKind& kind : index_kinds()) {
        if (kind.method == method) return kind;
    }
    throw std::logic_error("no index kind " + method);
}
