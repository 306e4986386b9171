// A swap puts the mirror in the place of its source, with all that belonged to that.
#include "fixtures/mirrors.hpp"

namespace {

// What a user can tell about the table named orders, apart from its partitions and keys.
const char* const surroundings = R"(
    SELECT concat_ws(' ', relowner::regrole, ARRAY(SELECT unnest(relacl)::text ORDER BY 1), relrowsecurity,
        relforcerowsecurity,
                     relreplident, obj_description(oid))
    FROM pg_class WHERE oid IN ('orders'::regclass, 'orders_id_seq'::regclass)
    UNION ALL SELECT concat_ws(' ', attname, attacl, attidentity, col_description(attrelid, attnum),
        pg_get_serial_sequence('orders', attname),
                               (SELECT pg_get_expr(adbin, adrelid) FROM pg_attrdef WHERE adrelid = attrelid
                                   AND adnum = attnum))
    FROM pg_attribute WHERE attrelid = 'orders'::regclass AND attnum > 0
    UNION ALL SELECT concat_ws(' ', conrelid::regclass, conname, CASE WHEN contype <> 'p'
        THEN pg_get_constraintdef(oid) END, obj_description(oid))
    FROM pg_constraint WHERE 'orders'::regclass IN (conrelid, confrelid) AND conparentid = 0 AND contype <> 'n'
    UNION ALL SELECT concat_ws(' ', pg_get_triggerdef(oid), tgenabled, obj_description(oid)) FROM pg_trigger
    WHERE tgrelid = 'orders'::regclass AND NOT tgisinternal
    UNION ALL SELECT p::text FROM pg_policies p WHERE tablename <> 'orders_old'
    UNION ALL SELECT r::text FROM pg_rules r WHERE schemaname = 'public' AND tablename <> 'orders_old'
    UNION ALL SELECT concat(pg_get_viewdef(oid), reloptions, relacl) FROM pg_class WHERE relkind = 'v'
        AND relnamespace = 'public'::regnamespace
    UNION ALL SELECT pg_get_functiondef('total'::regproc)
    UNION ALL SELECT p::text FROM pg_publication_tables p
    ORDER BY 1)";

struct Swapping : Mirroring<> {
    std::int64_t rows_scanned() {
        return db.integer(
            "SELECT sum(seq_tup_read + coalesce(idx_tup_fetch, 0)) FROM pg_stat_xact_user_tables WHERE schemaname = "
            "'public'");
    }

    // The only rows that it reads are those that the comparison of the tables reads, before the locks.
    void swap_without_scans() {
        db.exec("SET max_parallel_workers_per_gather = 0; BEGIN");
        const std::int64_t before = rows_scanned();
        check_mirrored();
        const std::int64_t comparison = rows_scanned() - before;
        swap();
        BOOST_TEST(rows_scanned() - before == 2 * comparison);
        db.exec("COMMIT");
    }

    void create_swollen_default() {
        db.exec(R"(
            CREATE TABLE kinds (k int PRIMARY KEY); INSERT INTO kinds SELECT generate_series(0, 99);
            CREATE TABLE orders (id int, k int REFERENCES kinds CHECK (k < 100), v text,
                PRIMARY KEY (id, k)) PARTITION BY RANGE (k);
            CREATE INDEX ON orders (id);
            CREATE TABLE first PARTITION OF orders FOR VALUES FROM (0) TO (10);
            CREATE TABLE rest PARTITION OF orders DEFAULT;
            ALTER TABLE rest ADD CONSTRAINT own CHECK (v <> 'bad');
            CREATE TABLE orders_new (LIKE orders INCLUDING ALL) PARTITION BY RANGE (k);
            CREATE TABLE second PARTITION OF orders_new FOR VALUES FROM (10) TO (40);
            CREATE TABLE third PARTITION OF orders_new FOR VALUES FROM (40) TO (80) PARTITION BY HASH (id);
            CREATE TABLE third0 PARTITION OF third FOR VALUES WITH (MODULUS 1, REMAINDER 0);
            CREATE TABLE new_rest PARTITION OF orders_new DEFAULT)");
        fill(3000);
        db.exec(R"(INSERT INTO orders VALUES (-1, 50, 'referred to'); INSERT INTO twin VALUES (-1, 50, 'referred to');
                   CREATE TABLE items (id int, k int, FOREIGN KEY (id, k) REFERENCES orders ON DELETE CASCADE);
                   INSERT INTO items VALUES (-1, 50))");
    }

    std::string partitions() {
        return join(db.column("SELECT relid::text FROM pg_partition_tree('orders') WHERE level = 1 ORDER BY 1"));
    }
};

}  // namespace

BOOST_FIXTURE_TEST_SUITE(swap, Swapping)

BOOST_AUTO_TEST_CASE(all_that_belonged_to_the_table_ends_up_on_the_new_one) {
    db.exec(R"(
        CREATE ROLE "the owner"; CREATE ROLE clerk; GRANT CREATE ON SCHEMA public TO "the owner";
        CREATE TABLE kinds (k int PRIMARY KEY); INSERT INTO kinds SELECT generate_series(0, 99);
        CREATE TABLE orders (id int GENERATED ALWAYS AS IDENTITY (START 5000 INCREMENT 2) PRIMARY KEY,
                             k int NOT NULL DEFAULT 1 REFERENCES kinds ON UPDATE CASCADE, v text CHECK (v <> ''),
                                 n serial,
                             first int REFERENCES orders DEFERRABLE);
        ALTER TABLE orders OWNER TO "the owner", REPLICA IDENTITY FULL, ENABLE ROW LEVEL SECURITY,
            FORCE ROW LEVEL SECURITY;
        CREATE TABLE items (id int REFERENCES orders ON DELETE CASCADE) PARTITION BY LIST (id);
        CREATE TABLE all_items PARTITION OF items DEFAULT;
        GRANT SELECT, UPDATE (v) ON orders TO clerk WITH GRANT OPTION; GRANT INSERT ON orders TO PUBLIC;
        SET ROLE clerk; GRANT SELECT, UPDATE (v) ON orders TO pg_monitor; RESET ROLE;
        REVOKE TRUNCATE ON orders FROM "the owner"; GRANT USAGE ON orders_id_seq TO clerk;
        CREATE POLICY "it's low" ON orders AS RESTRICTIVE FOR UPDATE TO clerk USING (k < 5) WITH CHECK (k < 6);
        CREATE POLICY known ON items USING (EXISTS (SELECT FROM orders WHERE orders.id = items.id));
        CREATE TRIGGER same BEFORE UPDATE OF v
            ON orders FOR EACH ROW EXECUTE FUNCTION suppress_redundant_updates_trigger();
        ALTER TABLE orders ENABLE REPLICA TRIGGER same;
        CREATE RULE tell AS ON DELETE TO orders DO ALSO NOTIFY orders;
        CREATE VIEW low WITH (security_barrier) AS SELECT * FROM orders WHERE k < 9 WITH CHECK OPTION; GRANT SELECT
            ON low TO clerk;
        CREATE VIEW grouped AS SELECT id, v FROM orders GROUP BY id;
        CREATE FUNCTION total() RETURNS bigint RETURN (SELECT count(*) FROM orders);
        CREATE PUBLICATION some_rows FOR TABLE orders (id, k) WHERE (id > 3) WITH (publish = insert);
        COMMENT ON TABLE orders IS 'it''s'; COMMENT ON COLUMN orders.v IS 'v'; COMMENT ON TRIGGER same ON orders IS 't';
        COMMENT ON CONSTRAINT orders_k_fkey ON orders IS 'f'; COMMENT ON CONSTRAINT orders_pkey ON orders IS 'p';
        CREATE TABLE orders_new (LIKE orders, PRIMARY KEY (id)) PARTITION BY HASH (id); GRANT DELETE
            ON orders_new TO clerk;
        CREATE TABLE part0 PARTITION OF orders_new FOR VALUES WITH (MODULUS 2, REMAINDER 0);
        CREATE TABLE part1 PARTITION OF orders_new FOR VALUES WITH (MODULUS 2, REMAINDER 1);
        GRANT SELECT ON part0 TO clerk; ALTER TABLE orders_new ALTER k SET DEFAULT 2;
        INSERT INTO orders (v) SELECT generate_series(1, 100); INSERT INTO items SELECT id FROM orders)");
    const std::string before = result_text(db.exec(surroundings));
    const std::string rows = checksum(db, "orders");
    mirror();
    db.take_notices();
    db.exec("CALL braid.backfill_swap('j', dry_run => true)");
    BOOST_TEST(contains(join(db.take_notices()), "ALTER TABLE public.orders_new RENAME TO orders;"));
    BOOST_TEST(db.try_exec("CALL braid.backfill_swap('j')").sqlstate == "55000");
    copy();
    swap_without_scans();
    BOOST_TEST(result_text(db.exec(surroundings)) == before);
    BOOST_TEST(partitions() == "part0, part1");
    BOOST_TEST(!db.boolean("SELECT has_table_privilege('clerk', 'part0', 'SELECT')"));
    BOOST_TEST(checksum(db, "orders_old") == rows);
    db.exec("DROP TABLE orders_old");
    BOOST_TEST(checksum(db, "orders") == rows);
    BOOST_TEST(db.text("INSERT INTO orders (v) VALUES ('next') RETURNING (id, k, n)") == "(5200,1,101)");
    db.exec("DELETE FROM orders WHERE id < 5100");
    BOOST_TEST(count_rows(db, "items") == 50);
    BOOST_TEST(db.try_exec("CALL braid.backfill_swap('j')").sqlstate == "55000");
    call("drop");
    db.exec(R"(DROP OWNED BY "the owner", clerk CASCADE; DROP ROLE "the owner", clerk)");
}

BOOST_AUTO_TEST_CASE(application_keeps_its_sequence_which_widens_with_the_key) {
    for (const auto& [from, to] : {std::pair{"serial", "bigserial"},
                                   {"int GENERATED ALWAYS AS IDENTITY", "bigserial"},
                                   {"serial", "bigint GENERATED ALWAYS AS IDENTITY"}}) {
        db.exec(compose(R"(CREATE TABLE orders (id {} PRIMARY KEY); CREATE TABLE orders_new (id {} PRIMARY KEY);
                           SELECT setval('orders_id_seq', 2147483646); INSERT INTO orders DEFAULT VALUES)",
                        from, to));
        mirror();
        copy();
        // It has the sequence's lock, and has yet to ask for the table's.
        Connection application = connect();
        application.exec("BEGIN; SELECT currval('orders_id_seq') FROM setval('orders_id_seq', 2147483647)");
        swap();
        BOOST_TEST(application.integer(
                       "INSERT INTO orders OVERRIDING SYSTEM VALUE VALUES (nextval('orders_id_seq')) RETURNING id") ==
                   2147483648);
        application.exec("COMMIT");
        BOOST_TEST(db.integer("DROP TABLE orders_old; INSERT INTO orders DEFAULT VALUES RETURNING id") == 2147483649);
        db.exec("DROP TABLE orders; SELECT braid.backfill_drop('j')");
    }
}

BOOST_AUTO_TEST_CASE(mirror_is_refused_with_every_reason) {
    db.exec(R"(
        CREATE TABLE orders (id int PRIMARY KEY, k int NOT NULL, v text UNIQUE, lost int, n int NOT NULL,
            CHECK (k > 0) NO INHERIT);
        CREATE TABLE items (id int REFERENCES orders); CREATE MATERIALIZED VIEW frozen AS TABLE orders;
        CREATE FUNCTION label(orders) RETURNS text RETURN 'x'; CREATE TABLE child () INHERITS (orders);
        CREATE TABLE orders_new (id int, k bigint, v text, n int, added int NOT NULL,
            PRIMARY KEY (id, k)) PARTITION BY LIST (k);
        CREATE UNLOGGED TABLE fleeting PARTITION OF orders_new DEFAULT; INSERT INTO orders_new VALUES (1, 1, '', 1, 1);
        CREATE TRIGGER same BEFORE UPDATE ON orders_new FOR EACH ROW EXECUTE FUNCTION suppress_redundant_updates_trigger())");
    const Outcome refusal =
        db.try_exec("SELECT braid.backfill_create('j'), braid.backfill_mirror('j', 'orders', 'orders_new')");
    BOOST_TEST(refusal.sqlstate == "55000");
    for (const char* reason :
         {"orders_v_key", "no column lost", "Column n is NOT NULL", "orders_k_check", "items_id_fkey",
          "view public.frozen", "function public.label", "child inherits", "Column k changes", "column added",
          "fleeting is not logged", "not empty", "trigger same"}) {
        BOOST_TEST(contains(refusal.message, reason), reason << " in " << refusal.message);
    }
}

BOOST_AUTO_TEST_CASE(target_that_would_keep_other_rules_is_refused_or_warned_of) {
    for (const auto& [source, target, text] : std::vector<std::array<std::string, 3>>{
             {"UNIQUE NULLS NOT DISTINCT (k)", "UNIQUE (k)", "no index that takes the place"},
             {"UNIQUE (k) DEFERRABLE", "UNIQUE (k)", "no index that takes the place"},
             {"EXCLUDE USING gist (r WITH &&)", "EXCLUDE USING gist (r WITH =)", "no index that takes the place"},
             {"CONSTRAINT c CHECK (k < 9)", "CONSTRAINT c CHECK (k < 99)", "c is not the same"},
             {"g int GENERATED ALWAYS AS (k) STORED", "g int GENERATED ALWAYS AS (-k) STORED", "not generated alike"},
             {"v int", "v int REFERENCES orders", "orders_new_v_fkey"},
             {"UNIQUE (k)", "UNIQUE (k, id)", "no key on just (k)"},
             {"v numeric", "v int", "will be cast"}}) {
        db.exec(compose(R"(BEGIN; CREATE TABLE orders (id int PRIMARY KEY, k int, r int4range, {});
                           CREATE TABLE orders_new (id int PRIMARY KEY, k int, r int4range, {}))",
                        source, target));
        const Outcome outcome =
            db.try_exec("SELECT braid.backfill_create('j'), braid.backfill_mirror('j', 'orders', 'orders_new')");
        BOOST_TEST(contains(outcome.message + join(db.take_notices()), text), target << ": " << outcome.message);
        db.exec("ROLLBACK");
    }
}

BOOST_AUTO_TEST_CASE(publication_of_a_schema_goes_on_publishing_the_name) {
    create_orders(10);
    db.exec("DROP TABLE twin; CREATE PUBLICATION everything FOR TABLES IN SCHEMA public");
    mirror();
    copy();
    swap();
    BOOST_TEST(join(db.column("SELECT tablename FROM pg_publication_tables ORDER BY 1")) == "orders, orders_old");
}

BOOST_AUTO_TEST_CASE(no_write_fails_or_is_lost_through_a_swap) {
    create_orders(3000);
    Application application(*this, 3000);
    mirror();
    copy();
    swap();
    application.wait_for_more_writes();
    application.stop();
    BOOST_TEST(partitions() == "high, low");
    check_like_twin("orders");
}

BOOST_AUTO_TEST_CASE(it_lets_the_application_past_while_a_lock_is_held_and_queued_sessions_reach_the_new_table) {
    create_orders(100);
    mirror();
    copy();
    Connection holder = connect();
    Connection writer = connect();
    writer.prepare("write", "UPDATE orders SET v = $1 WHERE id = 1");
    Connection observer = connect();
    const auto waiting = [&](int sessions) {
        wait_until("they queue", [&] {
            return count_rows(observer, "pg_locks WHERE relation = 'orders'::regclass AND NOT granted") == sessions;
        });
    };
    holder.exec("BEGIN; LOCK orders IN ACCESS SHARE MODE");
    db.send("CALL braid.backfill_swap('j', lock_timeout => '50ms')");
    waiting(1);
    for (int i = 0; i < 8; ++i) writer.exec_prepared("write", {"before"});
    db.cancel();
    BOOST_TEST(db.wait().sqlstate == "57014");

    db.send("CALL braid.backfill_swap('j', lock_timeout => '1min')");
    waiting(1);
    writer.send("EXECUTE write('queued')");
    waiting(2);
    holder.exec("COMMIT");
    BOOST_TEST(db.wait().ok());
    BOOST_TEST(writer.wait().tag == "UPDATE 1");
    BOOST_TEST(db.text("SELECT o.v || ', ' || n.v FROM orders_old o JOIN orders n USING (id) WHERE id = 1") ==
               "before, queued");
}

BOOST_AUTO_TEST_CASE(it_waits_for_a_snapshot_that_would_miss_rows) {
    create_orders(100);
    Connection report = connect();
    report.exec("BEGIN ISOLATION LEVEL REPEATABLE READ; SELECT");
    mirror();
    copy();
    db.exec("SET default_transaction_isolation = serializable");
    db.send("CALL braid.backfill_swap('j')");
    wait_until("it waits", [&] {
        return count_rows(report, "pg_locks WHERE locktype = 'virtualxid' AND NOT granted") == 1 || !db.busy();
    });
    BOOST_TEST(count_rows(report, "orders") == 100);
    report.exec("COMMIT");
    BOOST_TEST(db.wait().ok());
    BOOST_TEST(partitions() == "high, low");
}

BOOST_AUTO_TEST_CASE(write_that_got_past_the_mirror_after_the_comparison_stops_it) {
    create_orders(100);
    mirror();
    copy();
    Connection sneak = connect();
    sneak.exec("BEGIN; LOCK orders IN SHARE ROW EXCLUSIVE MODE");
    db.send("CALL braid.backfill_swap('j', lock_timeout => '1min')");
    // Not from that transaction, since the swap would wait for its end if it caught it with a snapshot.
    Connection observer = connect();
    wait_until("it queues", [&] {
        return count_rows(observer, "pg_locks WHERE relation = 'orders'::regclass AND NOT granted") == 1;
    });
    sneak.exec(
        "ALTER TABLE orders DISABLE TRIGGER ALL; DELETE FROM orders WHERE id = 1; ALTER TABLE orders ENABLE TRIGGER "
        "ALL; COMMIT");
    BOOST_TEST(contains(db.wait().message, "1 extra"));
}

BOOST_AUTO_TEST_CASE(default_partition_is_split_while_it_is_written_and_read) {
    create_swollen_default();
    Application application(*this, 3000);
    std::atomic<int> wrong_counts = 0;
    std::jthread reader([&, session = connect()](const std::stop_token& stop) mutable {
        while (!stop.stop_requested()) {
            const Outcome outcome =
                session.try_exec("SELECT (SELECT count(*) FROM orders) - (SELECT count(*) FROM twin)");
            wrong_counts += outcome.ok() && outcome.rows[0][0] == "0" ? 0 : 1;
            std::this_thread::sleep_for(std::chrono::milliseconds(2));
        }
    });
    mirror("rest");
    copy();
    swap();
    application.wait_for_more_writes();
    application.stop();
    BOOST_TEST(wrong_counts == 0);
    BOOST_TEST(partitions() == "first, new_rest, second, third");
    check_like_twin("orders");
    BOOST_TEST(count_rows(db, "items") == 1);
    db.exec("DROP TABLE rest_old; DELETE FROM orders WHERE id = -1");
    BOOST_TEST(count_rows(db, "items") == 0);
}

BOOST_AUTO_TEST_CASE(partitions_take_their_place_without_a_scan) {
    create_swollen_default();
    mirror("rest");
    copy();
    swap_without_scans();
    call("drop");
    db.exec(R"(CREATE TABLE orders_new (LIKE orders INCLUDING ALL) PARTITION BY RANGE (k);
               CREATE TABLE a PARTITION OF orders_new FOR VALUES FROM (10) TO (20);
               CREATE TABLE b PARTITION OF orders_new FOR VALUES FROM (20) TO (41))");
    BOOST_TEST(contains(
        db.try_exec("SELECT braid.backfill_create('j'), braid.backfill_mirror('j', 'second', 'orders_new')").message,
        "public.b does not lie within"));
    db.exec("DROP TABLE b; CREATE TABLE b PARTITION OF orders_new FOR VALUES FROM (20) TO (40)");
    mirror("second");
    copy();
    swap_without_scans();
    BOOST_TEST(db.try_exec("INSERT INTO orders VALUES (0, 15, 'bad')").sqlstate == "23514");
    BOOST_TEST(partitions() == "a, b, first, new_rest, third");
    BOOST_TEST(count_rows(db, "pg_constraint WHERE conname ^@ 'braid' OR NOT convalidated") == 0);
    check_like_twin("orders");
}

BOOST_AUTO_TEST_CASE(tables_that_refer_to_each_other_are_swapped_together) {
    db.exec(R"(CREATE TABLE orders (id int PRIMARY KEY); CREATE TABLE items (id int PRIMARY KEY REFERENCES orders);
               INSERT INTO orders VALUES (1); INSERT INTO items VALUES (1); CREATE VIEW both_tables AS SELECT *
                   FROM orders JOIN items USING (id);
               CREATE TABLE orders_new (id int PRIMARY KEY); CREATE TABLE items_new (id int PRIMARY KEY))");
    mirror();
    call("mirror", "'items', 'items_new'");
    copy();
    swap();
    db.exec("DROP TABLE orders_old, items_old");
    BOOST_TEST(count_rows(db, "both_tables") == 1);
    BOOST_TEST(db.try_exec("DELETE FROM orders").sqlstate == "23503");
}

BOOST_AUTO_TEST_SUITE_END()
