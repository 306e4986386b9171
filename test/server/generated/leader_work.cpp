// What a generated load may leave to its leader: triggers, foreign keys, policies, conflicts and RETURNING.
#include "fixtures/text.hpp"
#include "generated/load_case.hpp"

namespace generator {
namespace {

void add_foreign_key(Random& random, Case& test) {
    test.setup.push_back("CREATE TABLE amounts (amount numeric PRIMARY KEY)");
    test.setup.push_back("INSERT INTO amounts SELECT generate_series(0, 2999) / 4.0");  // a source may add rows up
    test.setup.push_back(
        compose("ALTER TABLE t ADD FOREIGN KEY (amount) REFERENCES amounts{}", random.pick({"", "", " DEFERRABLE"})));
}

void add_before_trigger(Random& random, Case& test) {
    test.setup.push_back(
        "CREATE FUNCTION edit() RETURNS trigger LANGUAGE plpgsql AS "
        "$$BEGIN NEW.code := upper(NEW.code); RETURN CASE WHEN NEW.id % 7 <> 0 THEN NEW END; END$$");
    test.setup.push_back(compose("CREATE TRIGGER edit BEFORE INSERT ON {} FOR EACH ROW EXECUTE FUNCTION edit()",
                                 random.percent(60) ? "t" : random.pick(test.leaves)));
}

void add_after_trigger(Random&, Case& test) {
    test.setup.push_back("CREATE TABLE fired (n serial, id bigint, leaf name)");
    test.setup.push_back(
        "CREATE FUNCTION log_row() RETURNS trigger LANGUAGE plpgsql AS "
        "$$BEGIN INSERT INTO fired (id, leaf) VALUES (NEW.id, TG_TABLE_NAME); RETURN NULL; END$$");
    test.setup.push_back(
        "CREATE TRIGGER log_row AFTER INSERT ON t FOR EACH ROW WHEN (NEW.id % 5 = 1) EXECUTE FUNCTION log_row()");
    test.observations.push_back("SELECT md5(string_agg(id || leaf, '' ORDER BY n)) FROM fired");
}

void add_transition_table(Random&, Case& test) {
    test.setup.push_back("CREATE TABLE digests (digest text)");
    test.setup.push_back(
        "CREATE FUNCTION log_all() RETURNS trigger LANGUAGE plpgsql AS "
        "$$BEGIN INSERT INTO digests SELECT md5(string_agg(id || note, '')) FROM added; RETURN NULL; END$$");
    test.setup.push_back(
        compose("CREATE TRIGGER log_all AFTER INSERT ON {} REFERENCING NEW TABLE AS added EXECUTE FUNCTION log_all()",
                test.target));
    test.observations.push_back("TABLE digests");
}

void add_policy(Random&, Case& test) {
    if (test.surroundings.become.empty()) test.surroundings.become = "ROLE";
    test.setup.push_back(compose("ALTER TABLE {} ENABLE ROW LEVEL SECURITY", test.target));
    test.setup.push_back(
        compose("CREATE POLICY allowed ON {} USING (true) WITH CHECK (amount <> {})", test.target, forbidden_amount));
}

void add_checked_view(Random&, Case& test) {
    test.view = "checked";
    test.setup.push_back(compose("CREATE VIEW checked AS SELECT * FROM {} WHERE amount <> {} WITH CHECK OPTION",
                                 test.target, forbidden_amount));
}

void skip_conflicts(Random&, Case& test) {
    if (test.has_deferrable_key) return;
    test.on_conflict = " ON CONFLICT DO NOTHING";
    test.setup.push_back(
        "INSERT INTO source SELECT id, a, b, c, d, amount, 'again', note, divisor FROM source WHERE id % 4 = 0");
}

void return_rows(Random&, Case& test) { test.returning = " RETURNING id, code, md5(note)"; }

}  // namespace

void add_leader_work(Random& random, Case& test) {
    // Any of these keeps the stock source, so the other half of the cases covers parallel ones.
    if (random.percent(50)) return;
    for (const auto feature : {add_foreign_key, add_before_trigger, add_after_trigger, add_transition_table, add_policy,
                               add_checked_view, skip_conflicts, return_rows}) {
        if (random.percent(35)) feature(random, test);
    }
}

}  // namespace generator
