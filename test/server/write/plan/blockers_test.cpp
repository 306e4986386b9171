// braid.write_blockers() lists each thing once, with a cure that runs.
#include "fixtures/checks.hpp"
#include "fixtures/fixture.hpp"
#include "fixtures/tables.hpp"

namespace {

std::string listed(Connection& db, const std::string& arguments = "'t'") {
    return result_text(
        db.exec(compose("SELECT object, falls_back FROM braid.write_blockers({}) ORDER BY 1", arguments)));
}

}  // namespace

BOOST_AUTO_TEST_SUITE(blockers)

BOOST_FIXTURE_TEST_CASE(inherited_index_is_listed_once, Server) {
    create_target(db);
    db.exec(R"(
        CREATE TABLE t4 PARTITION OF t FOR VALUES IN (4) PARTITION BY HASH (id);
        CREATE TABLE t40 PARTITION OF t4 FOR VALUES WITH (MODULUS 2, REMAINDER 0);
        CREATE TABLE t41 PARTITION OF t4 FOR VALUES WITH (MODULUS 2, REMAINDER 1);
        CREATE ACCESS METHOD own TYPE INDEX HANDLER gisthandler;
        CREATE OPERATOR CLASS own_ops DEFAULT FOR TYPE box USING own AS OPERATOR 3 &&,
            FUNCTION 1 gist_box_consistent, FUNCTION 2 gist_box_union, FUNCTION 5 gist_box_penalty,
            FUNCTION 6 gist_box_picksplit, FUNCTION 7 gist_box_same;
        CREATE INDEX "it's $$ odd" ON t USING own (box(point(id, 0))))");
    BOOST_TEST(listed(db) == R"(index "it's $$ odd"|f)");
    BOOST_TEST(listed(db, "'t4'") == "index t4_box_idx|f");
    BOOST_TEST(listed(db, "'t40'") == "index t40_box_idx|f");
}

BOOST_FIXTURE_TEST_CASE(everything_that_narrows_a_load_has_a_row, Server) {
    create_target(db);
    db.exec("CREATE TABLE kinds (k int PRIMARY KEY); CREATE EXTENSION postgres_fdw");
    const std::pair<const char*, const char*> cases[] = {
        {"ALTER TABLE t ADD CONSTRAINT c FOREIGN KEY (k) REFERENCES kinds", ""},
        {"ALTER TABLE t ADD CONSTRAINT c FOREIGN KEY (k) REFERENCES kinds DEFERRABLE", ""},
        {"ALTER TABLE t ADD CONSTRAINT c FOREIGN KEY (k) REFERENCES kinds ON DELETE CASCADE DEFERRABLE",
         "constraint c on table t|f"},
        {"ALTER TABLE t ADD CONSTRAINT c UNIQUE (v, k) DEFERRABLE", "constraint c on table t|f"},
        {"ALTER TABLE t ADD CONSTRAINT c FOREIGN KEY (k) REFERENCES kinds;"
         "CREATE FUNCTION f() RETURNS trigger LANGUAGE plpgsql AS 'BEGIN RETURN NULL; END';"
         "CREATE TRIGGER f AFTER INSERT ON t FOR EACH ROW EXECUTE FUNCTION f()",
         "constraint c on table t|f"},
        {"ALTER TABLE t DROP CONSTRAINT t_pkey; CREATE SERVER far FOREIGN DATA WRAPPER postgres_fdw;"
         "CREATE FOREIGN TABLE t8 PARTITION OF t FOR VALUES IN (8) SERVER far;"
         "CREATE FOREIGN TABLE t9 PARTITION OF t FOR VALUES IN (9) SERVER far",
         "table t|f"},
        {"CREATE INDEX ON t USING brin (id)", "table t|f"},
        {"ALTER TABLE t ALTER k SET DEFAULT pg_backend_pid()", "function pg_backend_pid()|f"},
        {"SET LOCAL braid.max_writers = 1", "the session|f"},
        {"SET LOCAL max_parallel_workers = 1", "the worker pool|f"},
        {"SET LOCAL braid.enable_write = off", "braid.enable_write|t"},
    };
    for (const auto& [change, expected] : cases) {
        db.exec(compose("BEGIN; {}", change));
        const std::string rows = result_text(db.exec(
            "SELECT object, falls_back FROM braid.write_blockers('t') WHERE reason !~ 'new in this transaction'"));
        BOOST_TEST(rows == expected, change << " gave " << rows);
        db.exec("ROLLBACK");
    }
}

BOOST_AUTO_TEST_CASE(logical_wal_and_the_order_of_libraries_have_rows) {
    Server server(Settings{{"wal_level", "logical"}, {"shared_preload_libraries", "pg_stat_statements, pg_braid"}});
    server.db.exec("CREATE TABLE t (v text); CREATE TABLE narrow (n int); CREATE UNLOGGED TABLE unlogged (v text)");
    BOOST_TEST(listed(server.db) == "another extension|f\ntable t|f");
    BOOST_TEST(listed(server.db, "'t', 'insert'") == "table t|f");
    BOOST_TEST(listed(server.db, "'narrow', 'COPY'") == "another extension|t");
    BOOST_TEST(listed(server.db, "'unlogged', 'insert'").empty());
}

BOOST_FIXTURE_TEST_CASE(other_commands_are_asked_by_name, Server) {
    create_target(db);
    db.exec(
        "CREATE FUNCTION f() RETURNS trigger LANGUAGE plpgsql AS 'BEGIN NOTIFY changed; RETURN NEW; END';"
        "CREATE TRIGGER f BEFORE UPDATE ON t FOR EACH ROW EXECUTE FUNCTION f()");
    for (const char* command : {"update", "merge", "upsert"})
        BOOST_TEST(listed(db, compose("'t', '{}'", command)) == "function f()|t");
    for (const char* command : {"insert", "copy", "delete"})
        BOOST_TEST(listed(db, compose("'t', '{}'", command)) == "");
    BOOST_TEST(db.try_exec("SELECT braid.write_blockers('t', 'truncate')").sqlstate == "22023");
}

BOOST_AUTO_TEST_SUITE_END()
