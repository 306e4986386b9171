#include "bench/cases.hpp"

#include "bench/tables.hpp"

namespace bench {
namespace {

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

std::string keys_of_hot(const std::string& column) {
    return "CREATE TABLE dim AS SELECT DISTINCT " + column + " FROM hot ORDER BY 1; ALTER TABLE dim ADD PRIMARY KEY (" +
           column + ");";
}

// By year, and within a year by sex and falling count, which is not the order of the key.
std::string staged_names(std::int64_t rows) {
    return R"(
        CREATE TABLE staging AS
        SELECT 1880 + g % 140 AS year, initcap(translate(left(md5((g / 280)::text), 6), '0123456789',
            'ghilmnorsu')) || g / 280 AS name,
               CASE WHEN g / 140 % 2 = 0 THEN 'F' ELSE 'M' END AS sex, 100000 / (1 + g / 280) AS count
        FROM generate_series(0, )" +
           std::to_string(rows - 1) + ") g ORDER BY year, sex, g;";
}

const std::string names = R"(
    CREATE TABLE t (LIKE staging, PRIMARY KEY (year, name, sex)) PARTITION BY RANGE (year);
    DO $$ BEGIN FOR decade IN 188..201 LOOP
        EXECUTE format('CREATE TABLE t%1$s PARTITION OF t FOR VALUES FROM (%1$s0) TO (%2$s0)', decade, decade + 1);
    END LOOP; END $$;)";

const std::string remote_quarter = R"(
    CREATE TABLE remote (LIKE t) PARTITION BY LIST (p);
    DO $$ BEGIN FOR p IN 0..7 LOOP
        EXECUTE format('ALTER TABLE t DETACH PARTITION t%1$s; ALTER TABLE remote ATTACH PARTITION t%1$s FOR VALUES IN (%1$s);
                        CREATE FOREIGN TABLE shard%1$s PARTITION OF t FOR VALUES IN (%1$s) SERVER self OPTIONS (table_name ''t%1$s'')', p);
    END LOOP; END $$;)";

// Six months in time order. Tenant 1 owns 60% of the rows.
const std::string staged_events = R"(
    CREATE TABLE tenants (id int PRIMARY KEY, name text NOT NULL);
    INSERT INTO tenants SELECT g, 'tenant ' || g FROM generate_series(1, 1000) g;
    CREATE TABLE staging AS
    SELECT CASE WHEN random() < 0.6 THEN 1 ELSE 2 + (u % 999)::int END AS tenant_id, u AS user_id,
           timestamptz '2026-01-01' + (id - 1)::float8 / (SELECT count(*) FROM hot) * interval '181 days'
               AS occurred_at,
           jsonb_build_object('kind', 'kind ' || u % 8, 'page', u % 5000) AS payload, left(note, 2) AS country
    FROM hot;
    CREATE FUNCTION touch() RETURNS trigger LANGUAGE plpgsql AS
        $$BEGIN NEW.updated_at := now(); RETURN NEW; END$$;)";

// 36 months of four leaves each, with what an application's table usually has.
const std::string events = R"(
    CREATE TABLE t (
        id bigint GENERATED ALWAYS AS IDENTITY,
        tenant_id int NOT NULL REFERENCES tenants,
        event_key uuid NOT NULL DEFAULT gen_random_uuid(),
        user_id bigint,
        occurred_at timestamptz NOT NULL,
        payload jsonb NOT NULL CHECK (jsonb_typeof(payload) = 'object'),
        kind text GENERATED ALWAYS AS (payload ->> 'kind') STORED,
        country text,
        updated_at timestamptz NOT NULL DEFAULT now(),
        PRIMARY KEY (id, tenant_id, occurred_at),
        UNIQUE (tenant_id, event_key, occurred_at)
    ) PARTITION BY RANGE (occurred_at);
    CREATE TABLE t_default PARTITION OF t DEFAULT;
    DO $$ BEGIN FOR month IN 0..35 LOOP
        EXECUTE format('CREATE TABLE t%s PARTITION OF t FOR VALUES FROM (%L) TO (%L) PARTITION BY HASH (tenant_id)',
                       month, date '2024-01-01' + month * interval '1 month',
                       date '2024-02-01' + month * interval '1 month');
        FOR part IN 0..3 LOOP
            EXECUTE format('CREATE TABLE t%1$s_%2$s PARTITION OF t%1$s FOR VALUES WITH (MODULUS 4, REMAINDER %2$s)',
                           month, part);
        END LOOP;
    END LOOP; END $$;
    CREATE INDEX ON t USING gin (payload jsonb_path_ops);
    CREATE INDEX ON t USING brin (occurred_at);
    CREATE TRIGGER touch BEFORE INSERT OR UPDATE ON t FOR EACH ROW EXECUTE FUNCTION touch();)";

}  // namespace

std::vector<BulkCase> bulk_cases(std::int64_t rows) {
    return {
        {.name = "hot",
         .target = 4.5,
         .setup = hot(rows),
         .make_target = target_like("hot"),
         .statement = "INSERT INTO t SELECT * FROM hot",
         .source = "hot",
         .compare_routing = true},
        {.name = "even",
         .target = 4.5,
         .setup = hot(rows) + spread("even", 32),
         .make_target = target_like("even"),
         .statement = "INSERT INTO t SELECT * FROM even",
         .source = "even",
         .compare_routing = true},
        {.name = "indexed",
         .target = 3.0,
         .setup = hot(rows),
         .make_target = target_like("hot") + "ALTER TABLE t ADD PRIMARY KEY (id, p); CREATE INDEX ON t (u)",
         .statement = "INSERT INTO t SELECT * FROM hot",
         .source = "hot",
         .compare_routing = true},
        {.name = "reload",
         .target = 6.0,
         .setup = hot(rows),
         .make_target = target_like("hot") + "ALTER TABLE t ADD PRIMARY KEY (id, p); CREATE INDEX ON t (u)",
         .statement = "TRUNCATE t; INSERT INTO t SELECT * FROM hot"},
        {.name = "scattered",
         .target = 4.5,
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
         .target = 1.9,
         .setup = hot((rows + 19) / 20) + toasted,
         .make_target = target_like("toasted"),
         .statement = "INSERT INTO t SELECT * FROM toasted",
         .source = "toasted"},
        {.name = "flights",
         .target = 2.8,
         .setup = staged_flights,
         .make_target = "CREATE TABLE t (LIKE staging, PRIMARY KEY (time_hour, carrier, flight))"
                        " PARTITION BY LIST (carrier);" +
                        partitions_for("TABLE carriers"),
         .statement = "INSERT INTO t SELECT * FROM staging",
         .source = "staging"},
        {.name = "text_key",
         .target = 2.4,
         .setup = staged_names(2 * rows),
         .make_target = names,
         .statement = "INSERT INTO t SELECT * FROM staging",
         .source = "staging"},
        {.name = "identity",
         .target = 3.0,
         .setup = hot(rows),
         .make_target =
             target_like("hot") + "ALTER TABLE t ALTER id SET NOT NULL, ALTER id ADD GENERATED ALWAYS AS IDENTITY",
         .statement = "INSERT INTO t (p, u, ts, v, note) SELECT p, u, ts, v, note FROM hot",
         .source = "hot",
         .compared_when_split = "(p, u, ts, v, note)"},
        {.name = "foreign_key",
         .target = 15.0,
         .setup = hot(rows) + keys_of_hot("p"),
         .make_target = target_like("hot") + "ALTER TABLE t ADD FOREIGN KEY (p) REFERENCES dim",
         .statement = "INSERT INTO t SELECT * FROM hot",
         .source = "hot"},
        {.name = "deferrable_key",
         .target = 15.0,
         .setup = hot(rows) + keys_of_hot("p"),
         .make_target =
             target_like("hot") + "ALTER TABLE t ADD FOREIGN KEY (p) REFERENCES dim DEFERRABLE INITIALLY DEFERRED",
         .statement = "INSERT INTO t SELECT * FROM hot",
         .source = "hot"},
        {.name = "distinct_keys",
         .target = 4.0,
         .setup = hot(rows) + keys_of_hot("id"),
         .make_target = target_like("hot") + "ALTER TABLE t ADD FOREIGN KEY (id) REFERENCES dim",
         .statement = "INSERT INTO t SELECT * FROM hot",
         .source = "hot"},
        {.name = "do_nothing",
         .target = 1.6,
         .setup = hot(rows) + spread("even", 32),
         .make_target = target_like("even") + "ALTER TABLE t ADD PRIMARY KEY (id, p);"
                                              "SET braid.enable_write = off; INSERT INTO t SELECT * FROM even WHERE id "
                                              "% 2 = 0; RESET braid.enable_write",
         .statement = "INSERT INTO t SELECT * FROM even ON CONFLICT DO NOTHING",
         .source = "even"},
        {.name = "trigger",
         .target = 2.3,
         .setup = hot(rows) + "CREATE FUNCTION stamp() RETURNS trigger LANGUAGE plpgsql AS "
                              "$$BEGIN NEW.ts := now(); RETURN NEW; END$$",
         .make_target =
             target_like("hot") + "CREATE TRIGGER stamp BEFORE INSERT ON t FOR EACH ROW EXECUTE FUNCTION stamp()",
         .statement = "INSERT INTO t SELECT * FROM hot",
         .source = "hot",
         .compared = "(id, p, u, v, note)"},
        {.name = "function",
         .target = 2.3,
         .setup = hot(rows) + "CREATE FUNCTION tidy(note text) RETURNS text LANGUAGE plpgsql AS "
                              "$$BEGIN RETURN upper(trim(note)); END$$",
         .make_target = target_like("hot"),
         .statement = "INSERT INTO t SELECT id, p, u, ts, v, tidy(note) FROM hot",
         .source = "hot"},
        {.name = "temp_target",
         .target = 1.8,
         .setup = hot(rows) + spread("even", 32),
         .make_target = "CREATE TEMP TABLE t (LIKE even)",
         .statement = "INSERT INTO t SELECT * FROM even",
         .needs_workers = false},
        {.name = "shards",
         .target = 0.95,
         .setup = hot(rows) + spread("even", 32) + own_server,
         .drop_target = "DROP TABLE IF EXISTS t, remote",
         .make_target = target_like("even") + remote_quarter,
         .statement = "INSERT INTO t SELECT * FROM even"},
        {.name = "create_table_as",
         .target = 4.5,
         .target_on_18 = 3.0,
         .setup = hot(rows) + spread("even", 32),
         .statement = "CREATE TABLE t AS TABLE even"},
        {.name = "refresh",
         .target = 4.5,
         .target_on_18 = 3.0,
         .setup = hot(rows) + spread("even", 32),
         .drop_target = "DROP MATERIALIZED VIEW IF EXISTS t",
         .make_target = "CREATE MATERIALIZED VIEW t AS TABLE even WITH NO DATA",
         .statement = "REFRESH MATERIALIZED VIEW t"},
        {.name = "from_a_join",
         .target = 2.0,
         .setup = hot(rows) + spread("even", 32),
         .statement = "CREATE TABLE t AS SELECT even.*, hot.note AS other FROM even JOIN hot USING (id)"},
        {.name = "ordinary",
         .target = 3.0,
         .setup = hot((rows + 1) / 2) + staged_events,
         .make_target = events,
         .statement = "INSERT INTO t (tenant_id, user_id, occurred_at, payload, country) SELECT * FROM staging",
         .source = "staging",
         .compared = "(tenant_id, user_id, occurred_at, payload, kind, country)"},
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
    cases.push_back({"CREATE TABLE AS of 100 rows", cases.front().setup,
                     "CREATE TABLE made AS SELECT * FROM source WHERE id BETWEEN $1 AND $1 + 99; DROP TABLE made"});
    return cases;
}

}  // namespace bench
