// The ways people install the library, and a schema like those they really load.
#include "fixtures/checks.hpp"
#include "fixtures/explained_insert.hpp"
#include "fixtures/fixture.hpp"
#include "fixtures/tables.hpp"

namespace {

struct NotPreloaded : Server {
    NotPreloaded() : Server(Settings{{"shared_preload_libraries", ""}}) {
        create_target(db);
        create_source(db, 5000);
    }
};

// Monthly ranges split by hash, with a tenant that owns most rows, on a server with a standby and a logical slot.
struct Production : Server {
    static constexpr int rows = 6000;

    Production() : Server(Settings{{"wal_level", "logical"}}) {
        db.exec(R"(
            CREATE TABLE tenants AS SELECT id, 'tenant ' || id AS name FROM generate_series(1, 50) id;
            ALTER TABLE tenants ADD PRIMARY KEY (id);
            CREATE TABLE events (
                id bigint NOT NULL,
                tenant_id int NOT NULL,
                event_key uuid NOT NULL DEFAULT gen_random_uuid(),
                occurred_at timestamptz NOT NULL,
                payload jsonb NOT NULL CHECK (jsonb_typeof(payload) = 'object'),
                kind text GENERATED ALWAYS AS (payload ->> 'kind') STORED,
                updated_at timestamptz NOT NULL DEFAULT now(),
                PRIMARY KEY (id, tenant_id, occurred_at),
                UNIQUE (tenant_id, event_key, occurred_at)
            ) PARTITION BY RANGE (occurred_at);
            CREATE TABLE events_default PARTITION OF events DEFAULT;
            CREATE INDEX ON events USING gin (payload jsonb_path_ops);
            CREATE INDEX ON events USING brin (occurred_at))");
        for (int month = 1; month <= 6; ++month) create_month(month);
        db.exec(compose(R"(
            CREATE TABLE staging AS
            SELECT id, CASE WHEN id % 5 < 3 THEN 1 ELSE 1 + id % 50 END AS tenant_id,
                   timestamptz '2026-01-01' + id % 200 * interval '1 day' AS occurred_at,
                   jsonb_build_object('kind', 'kind ' || id % 6, 'number', id) AS payload
            FROM generate_series(1, {}::bigint) id;
            ANALYZE staging;
            CREATE USER etl;
            GRANT SELECT ON staging TO etl;
            GRANT INSERT ON events TO etl)",
                        rows));
    }

    void create_month(int month) {
        db.exec(
            compose("CREATE TABLE events_{} PARTITION OF events FOR VALUES FROM ('2026-{}-01') TO ('2026-{}-01') "
                    "PARTITION BY HASH (tenant_id)",
                    month, month, month + 1));
        for (int remainder = 0; remainder < 4; ++remainder) {
            db.exec(
                compose("CREATE TABLE events_{}_{} PARTITION OF events_{} FOR VALUES WITH (MODULUS 4, REMAINDER {})",
                        month, remainder, month, remainder));
        }
    }

    // Runs the load as the ETL role, checks its rows everywhere they must arrive, and returns that role's session.
    Connection load_and_check(const std::string& columns) {
        db.exec("SELECT pg_create_logical_replication_slot('decoder', 'test_decoding')");
        const auto standby = cluster->make_standby();
        Connection etl = connect_forced("etl");
        BOOST_TEST(etl.exec(compose("INSERT INTO events ({}) SELECT {} FROM staging", columns, columns)).tag ==
                   compose("INSERT 0 {}", rows));

        check_integrity(db, "events");
        BOOST_TEST(checksum(db, "(SELECT tenant_id, occurred_at, payload, kind FROM events)") ==
                   checksum(db, "(SELECT tenant_id, occurred_at, payload, payload ->> 'kind' FROM staging)"));
        BOOST_TEST(result_text(db.exec("SELECT count(DISTINCT id), count(DISTINCT event_key), "
                                       "count(DISTINCT updated_at) FROM events")) == compose("{}|{}|1", rows, rows));
        db.exec("SET enable_seqscan = off");
        BOOST_TEST(count_rows(db, R"(events WHERE payload @> '{"kind": "kind 0"}')") == rows / 6);
        BOOST_TEST(count_rows(db, "pg_logical_slot_get_changes('decoder', NULL, NULL) WHERE data LIKE 'table %'") ==
                   rows);

        Connection replica = standby->connect(database);
        wait_until("the standby has the rows", [&] { return count_rows(replica, "events") > 0; });
        BOOST_TEST(checksum(replica, "events") == checksum(db, "events"));
        return etl;
    }
};

}  // namespace

BOOST_AUTO_TEST_SUITE(deployment)

BOOST_FIXTURE_TEST_CASE(load_command_is_enough_without_preloading, NotPreloaded) {
    Connection session = connect_forced();
    BOOST_TEST(!contains(result_text(session.exec("EXPLAIN INSERT INTO t SELECT * FROM s")), "BraidInsert"));
    session.exec("LOAD 'pg_braid'");
    load_in_parallel(session, "INSERT INTO t SELECT * FROM s", 5000);
    check_holds(session, "t", "s");
}

BOOST_FIXTURE_TEST_CASE(session_preloading_is_enough_without_create_extension, NotPreloaded) {
    db.exec(compose("DROP EXTENSION pg_braid; ALTER DATABASE {} SET session_preload_libraries = pg_braid", database));
    Connection session = connect_forced();
    const ExplainedInsert plan(session, "INSERT INTO t SELECT * FROM s");
    BOOST_TEST(plan.integer("Writers Launched") > 1);
    BOOST_TEST(plan.integer("Worker WAL Bytes") > 0);
    check_holds(session, "t", "s");
}

BOOST_AUTO_TEST_CASE(wrong_order_of_libraries_is_warned_of_with_the_line_to_use) {
    const Server server(Settings{{"shared_preload_libraries", "pg_stat_statements, pg_braid"}});
    const std::string line = "shared_preload_libraries = 'pg_braid, pg_stat_statements'";
    BOOST_TEST(contains(server.cluster->log(), line));

    Connection db = server.connect();
    db.exec("DROP EXTENSION pg_braid; CREATE EXTENSION pg_braid");
    BOOST_TEST(contains(join(db.take_notices()), "WARNING:  pg_braid is loaded after another extension"));

    server.cluster->restart({{"shared_preload_libraries", "pg_braid, pg_stat_statements"}});
    db = server.connect_forced();
    db.exec("DROP EXTENSION pg_braid; CREATE EXTENSION pg_braid; CREATE TABLE t (n int)");
    BOOST_TEST(db.take_notices().empty());
    db.exec("COPY t FROM PROGRAM 'seq 5000'");
    check_workers_wrote(db, 5000);
}

BOOST_FIXTURE_TEST_CASE(ordinary_role_loads_an_ordinary_schema_in_parallel, Production) {
    Connection etl = load_and_check("id, tenant_id, occurred_at, payload");
    check_workers_wrote(etl, rows);
}

BOOST_FIXTURE_TEST_CASE(identity_foreign_key_and_row_trigger_need_no_change, Production) {
    db.exec(R"(
        ALTER TABLE events ALTER id ADD GENERATED ALWAYS AS IDENTITY, ADD FOREIGN KEY (tenant_id) REFERENCES tenants;
        CREATE FUNCTION touch() RETURNS trigger LANGUAGE plpgsql AS
            $$BEGIN NEW.updated_at := 'epoch'; RETURN NEW; END$$;
        CREATE TRIGGER touch BEFORE INSERT OR UPDATE ON events FOR EACH ROW EXECUTE FUNCTION touch();
        CREATE PUBLICATION everything FOR TABLE events WITH (publish_via_partition_root);
        ALTER ROLE etl SET braid.write_mem = '1MB')");
    BOOST_TEST(count_rows(db, "braid.write_blockers('events') WHERE falls_back") == 0);

    Server subscriber(Settings{{"wal_retrieve_retry_interval", "50ms"}});
    subscriber.db.exec(
        "CREATE TABLE events (id bigint, tenant_id int, event_key uuid, occurred_at timestamptz, payload jsonb, "
        "kind text GENERATED ALWAYS AS (payload ->> 'kind') STORED, updated_at timestamptz)");
    subscriber.db.exec(
        compose("CREATE SUBSCRIPTION follower CONNECTION $${}$$ PUBLICATION everything WITH (copy_data = off)",
                cluster->conninfo(database)));

    Connection etl = load_and_check("tenant_id, occurred_at, payload");
    check_workers_wrote(etl, rows);
    BOOST_TEST(count_rows(db, "events WHERE updated_at = 'epoch' AND id = (payload ->> 'number')::bigint") == rows);
    wait_until("the subscriber has the rows", [&] { return count_rows(subscriber.db, "events") > 0; });
    BOOST_TEST(checksum(subscriber.db, "events") == checksum(db, "events"));
}

BOOST_AUTO_TEST_SUITE_END()
