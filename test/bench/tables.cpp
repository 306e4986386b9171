#include "bench/tables.hpp"

namespace bench {

std::string hot(std::int64_t rows) {
    return R"(
        SELECT setseed(0.1);
        CREATE TABLE hot AS
        SELECT g::bigint AS id, CASE WHEN random() < 0.9 THEN 0 ELSE (random() * 31)::int END AS p,
               (random() * 1e6)::bigint AS u, timestamptz '2026-01-01' + g * interval '1s' AS ts,
               random() * 100 AS v, md5(g::text) AS note
        FROM generate_series(1, )" +
           std::to_string(rows) + ") g;";
}

std::string spread(const std::string& name, int partitions) {
    return "CREATE TABLE " + name + " AS SELECT id, hashint8(id) & " + std::to_string(partitions - 1) +
           " AS p, u, ts, v, note FROM hot;";
}

std::string partitions_for(const std::string& query) {
    return "DO $$ DECLARE key text; BEGIN FOR key IN " + query +
           " LOOP EXECUTE format('CREATE TABLE %I PARTITION OF t FOR VALUES IN (%L)', 't' || key, key);"
           " END LOOP; END $$;";
}

std::string target_like(const std::string& source, int partitions) {
    return "CREATE TABLE t (LIKE " + source + ") PARTITION BY LIST (p);" +
           partitions_for("SELECT generate_series(0, " + std::to_string(partitions - 1) + ")");
}

}  // namespace bench
