#include "bench/cases.hpp"

namespace bench {
namespace {

// 90% of the rows belong to partition 0.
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

// The rows of hot, spread evenly over a power of two of partitions.
std::string spread(const std::string& name, int partitions) {
    return "CREATE TABLE " + name + " AS SELECT id, hashint8(id) & " + std::to_string(partitions - 1) +
           " AS p, u, ts, v, note FROM hot;";
}

const std::string wide = R"(
    CREATE TABLE wide AS
    SELECT hot.*,
           u % 2 = 0 AS flag1, u % 3 = 0 AS flag2, (u % 1000)::smallint AS small1, (id % 7)::smallint AS small2,
           u::int AS int1, (u / 3)::int AS int2, nullif(u % 5, 0)::int AS int3, id * u AS big1, id + u AS big2,
           v::real AS real1, v * v AS double1, sqrt(v) AS double2,
           round(v::numeric, 2) AS price1, round(u / 7.0, 4) AS price2,
           ts::date AS day, ts::time AS clock, ts + u * interval '1ms' AS ended, u * interval '1s' AS span,
           note::uuid AS token, left(note, 2)::char(2) AS code, left(note, 12)::varchar(20) AS name,
           'user' || u || '@example.com' AS email, CASE WHEN u % 4 > 0 THEN upper(note) END AS remark,
           decode(note, 'hex') AS digest, ARRAY[p, u::int] AS tags, jsonb_build_object('u', u) AS extra
    FROM hot;)";

// Hexadecimal digests hardly compress, so every value is stored out of line.
const std::string toasted = R"(
    CREATE TABLE toasted AS
    SELECT id, p, u, ts, v,
           (SELECT string_agg(encode(sha512(int8send(id * 64 + n)), 'hex'), '') FROM generate_series(0, 63) n) AS note
    FROM hot;)";

const std::string staged_flights = R"(
    CREATE TABLE staging (time_hour timestamptz, carrier text, flight int, tailnum text, origin text, dest text,
                          dep_delay int, arr_delay int, distance int);
    COPY staging FROM PROGRAM 'xz -dc "$BRAID_DATA/flights.csv.xz"' (FORMAT csv, HEADER);
    CREATE TABLE carriers AS SELECT DISTINCT carrier FROM staging;)";

// One partition of t for each value that the query returns.
std::string partitions_for(const std::string& query) {
    return "DO $$ DECLARE key text; BEGIN FOR key IN " + query +
           " LOOP EXECUTE format('CREATE TABLE %I PARTITION OF t FOR VALUES IN (%L)', 't' || key, key);"
           " END LOOP; END $$;";
}

std::string target_like(const std::string& source, int partitions = 32) {
    return "CREATE TABLE t (LIKE " + source + ") PARTITION BY LIST (p);" +
           partitions_for("SELECT generate_series(0, " + std::to_string(partitions - 1) + ")");
}

}  // namespace

std::vector<BulkCase> bulk_cases(std::int64_t rows) {
    return {
        {.name = "hot",
         .target = 3.0,
         .setup = hot(rows),
         .make_target = target_like("hot"),
         .statement = "INSERT INTO t SELECT * FROM hot",
         .source = "hot",
         .compare_routing = true},
        {.name = "even",
         .target = 2.5,
         .setup = hot(rows) + spread("even", 32),
         .make_target = target_like("even"),
         .statement = "INSERT INTO t SELECT * FROM even",
         .source = "even",
         .compare_routing = true},
        {.name = "indexed",
         .target = 2.3,
         .setup = hot(rows),
         .make_target = target_like("hot") + "ALTER TABLE t ADD PRIMARY KEY (id, p); CREATE INDEX ON t (u)",
         .statement = "INSERT INTO t SELECT * FROM hot",
         .source = "hot"},
        {.name = "scattered",
         .target = 2.0,
         .setup = hot(rows) + spread("scattered", 1024),
         .make_target = target_like("scattered", 1024),
         .statement = "INSERT INTO t SELECT * FROM scattered",
         .source = "scattered",
         .compare_routing = true},
        {.name = "serial",
         .target = 2.0,
         .setup = hot(rows),
         .session_setup = "CREATE TEMP TABLE local_hot AS TABLE hot",
         .make_target = target_like("hot"),
         .statement = "INSERT INTO t SELECT * FROM local_hot",
         .source = "local_hot"},
        {.name = "wide",
         .target = 1.8,
         .setup = hot(rows) + wide,
         .make_target = target_like("wide"),
         .statement = "INSERT INTO t SELECT * FROM wide",
         .source = "wide"},
        {.name = "toasted",
         .target = 1.8,
         .setup = hot((rows + 19) / 20) + toasted,
         .make_target = target_like("toasted"),
         .statement = "INSERT INTO t SELECT * FROM toasted",
         .source = "toasted"},
        {.name = "flights",
         .target = 2.3,
         .setup = staged_flights,
         .make_target = "CREATE TABLE t (LIKE staging, PRIMARY KEY (time_hour, carrier, flight))"
                        " PARTITION BY LIST (carrier);" +
                        partitions_for("TABLE carriers"),
         .statement = "INSERT INTO t SELECT * FROM staging",
         .source = "staging"},
    };
}

std::vector<SmallCase> small_cases() {
    std::vector<SmallCase> cases;
    for (const int partitions : {32, 1024}) {
        const std::string count = std::to_string(partitions);
        const std::string setup = hot(small_case_ids + 99) + spread("source", partitions) +
                                  "CREATE INDEX ON source (id);" + target_like("source", partitions);
        const std::string one_row = "INSERT INTO t VALUES ($1::int, $1::int % " + count + ", 7, '2026-01-01', 1, 'a')";
        const std::string hundred_rows = "INSERT INTO t SELECT * FROM source WHERE id BETWEEN $1 AND $1 + 99";
        for (const bool prepared : {false, true}) {
            const std::string how = ", " + count + " partitions" + (prepared ? ", prepared" : "");
            cases.push_back({"1 row" + how, setup, one_row, prepared});
            cases.push_back({"100 rows" + how, setup, hundred_rows, prepared});
        }
    }
    return cases;
}

}  // namespace bench
