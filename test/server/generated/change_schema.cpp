// The table that a generated transaction changes.
#include "fixtures/tables.hpp"
#include "fixtures/text.hpp"
#include "generated/change_case.hpp"

namespace generator {
namespace {

void add_storage(Random& random, const ChangedTable& table, bool is_spread_out, Statements& setup) {
    const std::string options = compose("WITH (fillfactor = {})", is_spread_out ? 10 : random.pick({100, 100, 60}));
    const std::string columns = compose("(id bigint NOT NULL, k int NOT NULL, n int, v text{})",
                                        random.percent(20) ? ", twice int GENERATED ALWAYS AS (n * 2) STORED" : "");
    setup.push_back(compose("CREATE TABLE t {} {}", columns, table.is_partitioned ? "PARTITION BY LIST (k)" : options));
    setup.push_back("ALTER TABLE t ALTER v SET STORAGE EXTERNAL");
    if (!table.is_partitioned) return;
    if (!contains(columns, "twice") && random.percent(50)) {
        setup.push_back("CREATE TABLE t0 (gone int, v text, n int, k int NOT NULL, id bigint NOT NULL) " + options +
                        "; ALTER TABLE t0 DROP gone; ALTER TABLE t ATTACH PARTITION t0 FOR VALUES IN (0)");
    } else {
        setup.push_back("CREATE TABLE t0 PARTITION OF t FOR VALUES IN (0) " + options);
    }
    setup.push_back(
        compose("CREATE TABLE t1 PARTITION OF t FOR VALUES IN (1) PARTITION BY HASH (id);"
                "CREATE TABLE t10 PARTITION OF t1 FOR VALUES WITH (MODULUS 2, REMAINDER 0) {};"
                "CREATE TABLE t11 PARTITION OF t1 FOR VALUES WITH (MODULUS 2, REMAINDER 1) {};"
                "CREATE TABLE t2 PARTITION OF t FOR VALUES IN (2) {}; CREATE TABLE td PARTITION OF t DEFAULT {}",
                options, options, options, options));
}

void add_rows(Random& random, const ChangedTable& table, Statements& setup) {
    const std::string key = random.pick({"id % 4", "id % 4", "CASE WHEN id % 10 = 0 THEN id / 10 % 4 ELSE 0 END"});
    const std::string size = table.has_large_values ? "CASE WHEN id % 97 = 0 THEN 200 ELSE 1 END" : "1";
    const auto rows = [&](int step, const char* salt) {
        return compose(
            "SELECT id, ({})::int AS k, (id * {} % 1000)::int AS n, repeat(md5(id || '{}'), {}) AS v "
            "FROM generate_series({}, {}::bigint, {}) id",
            key, step + 5, salt, size, step, table.rows * step, step);
    };
    setup.push_back("INSERT INTO t (id, k, n, v) " + rows(1, "t"));
    setup.push_back(compose("CREATE {} TABLE s AS {}", random.percent(15) ? "TEMP" : "", rows(2, "s")));
    setup.push_back("CREATE TABLE archive (id bigint, k int, n int, v text); CREATE INDEX ON archive (id)");
}

void add_indexes(Random& random, const ChangedTable& table, Statements& setup) {
    setup.push_back(compose("ALTER TABLE t ADD CONSTRAINT its_key PRIMARY KEY (id, k) {}",
                            table.key_is_deferrable ? "DEFERRABLE" : ""));
    for (const char* index : {"(n)", "(n, id) WHERE n % 3 = 0", "(left(v, 4))"}) {
        if (random.percent(25)) setup.push_back(compose("CREATE INDEX ON t {}", index));
    }
    if (random.percent(35)) setup.push_back(random.pick(index_kinds()).create_on("t"));
    if (random.percent(15)) setup.push_back("CREATE UNIQUE INDEX ON t (k, id DESC) WHERE id % 2 = 1");
    if (random.percent(25)) setup.push_back("ALTER TABLE t ADD CHECK (n <> -1)");
}

void add_trigger(const std::string& name, const std::string& when, const std::string& body, Statements& setup) {
    setup.push_back(
        compose("CREATE FUNCTION {}() RETURNS trigger LANGUAGE plpgsql AS $$BEGIN {} END$$;"
                "CREATE TRIGGER {} {} EXECUTE FUNCTION {}()",
                name, body, name, when, name));
}

void add_triggers(Random& random, Statements& setup) {
    const auto maybe = [&](int chance, const char* name, const char* when, const char* body) {
        if (random.percent(chance)) add_trigger(name, when, body, setup);
    };
    maybe(20, "before_update", "BEFORE UPDATE ON t FOR EACH ROW",
          "IF OLD.id % 13 = 0 THEN RETURN NULL; END IF; NEW.n := (NEW.n + OLD.n) % 1000; RETURN NEW;");
    maybe(15, "before_delete", "BEFORE DELETE ON t FOR EACH ROW",
          "IF OLD.id % 17 = 0 THEN RETURN NULL; END IF; RETURN OLD;");
    maybe(15, "before_insert", "BEFORE INSERT ON t FOR EACH ROW",
          "IF NEW.id % 19 = 0 THEN RETURN NULL; END IF; NEW.n := NEW.n / 2; RETURN NEW;");
    maybe(18, "after_row", "AFTER INSERT OR UPDATE OR DELETE ON t FOR EACH ROW",
          "INSERT INTO log VALUES (concat(TG_OP, TG_TABLE_NAME, md5(OLD::text), md5(NEW::text))); RETURN NULL;");
    maybe(15, "each_statement", "BEFORE INSERT OR UPDATE OR DELETE ON t",
          "INSERT INTO log VALUES (TG_OP); RETURN NULL;");
    maybe(10, "all_updated", "AFTER UPDATE ON t REFERENCING OLD TABLE o NEW TABLE n",
          "INSERT INTO log SELECT 'old' || md5(o::text) FROM o;"
          "INSERT INTO log SELECT 'new' || md5(x::text) FROM n x; RETURN NULL;");
    maybe(8, "all_deleted", "AFTER DELETE ON t REFERENCING OLD TABLE o",
          "INSERT INTO log SELECT 'gone' || md5(o::text) FROM o; RETURN NULL;");
    maybe(8, "all_inserted", "AFTER INSERT ON t REFERENCING NEW TABLE i",
          "INSERT INTO log SELECT 'came' || md5(i::text) FROM i; RETURN NULL;");
}

void add_keys(Random& random, const ChangedTable& table, ChangeCase& test) {
    if (random.percent(15)) {
        test.setup.push_back(
            "CREATE TABLE parent (n int PRIMARY KEY); INSERT INTO parent SELECT generate_series(0, 999);"
            "ALTER TABLE t ADD FOREIGN KEY (n) REFERENCES parent");
    }
    if (!table.is_referenced) return;
    const char* on_delete = random.pick({"CASCADE", "SET NULL"});
    test.setup.push_back(
        compose("CREATE TABLE child AS SELECT id, k FROM t WHERE id % 40 = 0; CREATE INDEX ON child (id);"
                "ALTER TABLE child ADD FOREIGN KEY (id, k) REFERENCES t ON DELETE {} ON UPDATE {}",
                on_delete, random.pick({"CASCADE", "SET NULL"})));
    test.observations.push_back("SELECT count(*), sum(hashtext(child::text)) FROM child");
}

}  // namespace

ChangedTable add_changed_table(Random& random, ChangeCase& test) {
    ChangedTable table;
    // A table of many pages gets a partial source without force.
    const bool is_spread_out = !test.surroundings.forced && random.percent(40);
    table.rows = test.surroundings.forced ? random.pick({30, 900, 2500}) : is_spread_out ? 30'000 : 18'000;
    table.is_partitioned = random.percent(70);
    table.has_view = random.percent(12);
    table.has_large_values = random.percent(35);
    table.key_is_deferrable = random.percent(10);
    table.is_referenced = !table.key_is_deferrable && random.percent(15);

    test.setup.push_back("CREATE TABLE log (line text)");
    add_storage(random, table, is_spread_out, test.setup);
    add_rows(random, table, test.setup);
    add_indexes(random, table, test.setup);
    add_triggers(random, test.setup);
    add_keys(random, table, test);
    if (table.has_view) test.setup.push_back("CREATE VIEW w AS SELECT * FROM t WHERE n <> -2 WITH CHECK OPTION");
    if (!test.surroundings.become.empty() && random.percent(70)) {
        test.setup.push_back(compose("ALTER TABLE t ENABLE ROW LEVEL SECURITY; CREATE POLICY p ON t USING ({})",
                                     random.pick({"n <> -3", "n <> -3 AND id NOT IN (SELECT 0 FROM log LIMIT 0)"})));
    }
    test.setup.push_back("ANALYZE t, s");
    test.observations.push_back(
        "SELECT tableoid::regclass::text, count(*), sum(hashtext(t::text)) FROM t GROUP BY 1 ORDER BY 1");
    test.observations.push_back("SELECT count(*), sum(hashtext(archive::text)) FROM archive");
    test.observations.push_back("SELECT count(*), sum(hashtext(line)) FROM log");
    return table;
}

}  // namespace generator
