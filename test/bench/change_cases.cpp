#include "bench/change_cases.hpp"

#include "bench/tables.hpp"

namespace bench {
namespace {

const std::string indexes = "ALTER TABLE t ADD PRIMARY KEY (id, p); CREATE INDEX ON t (u);";

std::string filled_from(const std::string& source, const std::string& condition = "true", int partitions = 32) {
    return target_like(source, partitions) + "INSERT INTO t SELECT * FROM " + source + " WHERE " + condition +
           " ORDER BY id;" + indexes;
}

std::string upsert(const std::string& source, const std::string& action) {
    return "INSERT INTO t SELECT * FROM " + source + " WHERE true ON CONFLICT (id, p) DO " + action;
}

const std::string update_v = "UPDATE SET v = excluded.v + 1";

// Split sessions each take the rows with half of the ids, in place of the statement's first "true".
BulkCase change(std::int64_t rows, const std::string& name, double target, const std::string& make_target,
                const std::string& statement, const std::string& id) {
    const auto half = [=](const char* comparison) {
        return std::string(statement).replace(statement.find("true"), 4, id + comparison + std::to_string(rows / 2));
    };
    return {.name = name,
            .target = target,
            .setup = hot(rows) + spread("even", 32) + "CREATE TABLE gone AS SELECT id FROM hot WHERE id % 2 = 0",
            .drop_target = "DROP TABLE IF EXISTS t, moved",
            .make_target = make_target,
            .is_filled = true,
            .statement = statement,
            .halves = {half(" <= "), half(" > ")}};
}

}  // namespace

std::vector<BulkCase> change_cases(std::int64_t rows) {
    const std::string half = "id % 2 = 0";
    std::vector<BulkCase> cases{
        change(rows, "update", 2.2, filled_from("even"), "UPDATE t SET v = v + 1 WHERE true", "id"),
        change(rows, "hot_update", 2.0, filled_from("hot"), "UPDATE t SET v = v + 1 WHERE true", "id"),
        change(rows, "update_from", 2.4, filled_from("even"),
               "UPDATE t SET v = s.v + 1 FROM even s WHERE (s.id, s.p) = (t.id, t.p) AND true", "t.id"),
        change(rows, "delete", 1.4, filled_from("even"), "DELETE FROM t WHERE id % 4 > 0 AND true", "id"),
        change(rows, "delete_using", 2.0, filled_from("even"), "DELETE FROM t USING gone WHERE gone.id = t.id AND true",
               "t.id"),
        change(rows, "move", 2.3,
               filled_from("even") +
                   "ALTER TABLE t RENAME TO moved; DO $$BEGIN FOR p IN 0..31 LOOP "
                   "EXECUTE format('ALTER TABLE t%s RENAME TO moved%1$s', p); END LOOP; END$$;" +
                   target_like("even") + indexes,
               "WITH d AS (DELETE FROM moved WHERE true RETURNING *) INSERT INTO t TABLE d", "id"),
        change(rows, "upsert", 2.4, filled_from("even", half), upsert("even", update_v), "id"),
        change(rows, "hot_upsert", 2.2, filled_from("hot", half), upsert("hot", update_v), "id"),
        change(rows, "hot_do_nothing", 2.2, filled_from("hot", half), upsert("hot", "NOTHING"), "id"),
        change(rows, "merge", 2.4, filled_from("even", half),
               "MERGE INTO t USING (SELECT * FROM even WHERE true) s ON (s.id, s.p) = (t.id, t.p) "
               "WHEN MATCHED THEN UPDATE SET v = s.v + 1 "
               "WHEN NOT MATCHED THEN INSERT VALUES (s.id, s.p, s.u, s.ts, s.v, s.note)",
               "id"),
        change(rows, "logical_upsert", 1.8, filled_from("even", half), upsert("even", update_v), "id"),
    };
    cases.back().needs_logical_wal = true;
    return cases;
}

std::vector<SmallCase> small_change_cases() {
    std::vector<SmallCase> cases;
    for (const int partitions : {32, 1024}) {
        const std::string count = std::to_string(partitions);
        const std::string setup =
            hot(small_case_ids) + spread("source", partitions) + filled_from("source", "true", partitions);
        const std::string leaf = "hashint8($1::int8) & " + std::to_string(partitions - 1);
        const std::string by_key = " WHERE id = $1::int8 AND p = " + leaf;
        const std::pair<std::string, std::string> statements[] = {
            {"UPDATE", "UPDATE t SET v = 1" + by_key},
            {"DELETE and INSERT", "WITH d AS (DELETE FROM t" + by_key + " RETURNING *) INSERT INTO t TABLE d"},
            {"upsert",
             "INSERT INTO t (id, p, v) VALUES ($1::int8, " + leaf + ", 1) ON CONFLICT (id, p) DO " + update_v},
        };
        for (const auto& [name, statement] : statements) {
            for (const bool prepared : {false, true}) {
                cases.push_back({name + " of 1 row, " + count + " partitions" + (prepared ? ", prepared" : ""), setup,
                                 statement, prepared, "SELECT"});
            }
        }
    }
    cases.push_back({"UPDATE of 10 rows, estimated at a third of the table",
                     hot(10 * small_case_ids) + target_like("hot") + "INSERT INTO t TABLE hot",
                     "UPDATE t SET v = $1 WHERE id + 0 < 11", false, "SELECT"});
    cases.back().target = 0.9;
    return cases;
}

}  // namespace bench
