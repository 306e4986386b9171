#include "generated/function_case.hpp"

#include "fixtures/text.hpp"

namespace generator {
namespace {

// A PL/pgSQL statement that may change n.
struct Hazard {
    const char* statement;
    RunsIn runs_in;
    bool uses_sequence = false;
};

const Hazard hazards[] = {
    {"n := n + 1 /* EXCEPTION, INSERT INTO log */", RunsIn::Writers},
    {"n := n + length('nextval(numbers); DELETE FROM t')", RunsIn::Writers},
    {"SELECT n + rate INTO STRICT n FROM rates", RunsIn::Writers},
    {"n := n + (SELECT count(*) FROM s WHERE id = 0 AND false)", RunsIn::Writers},
    {"IF n < 0 THEN RAISE EXCEPTION 'negative'; END IF", RunsIn::Writers},
    {"n := n + (SELECT rate FROM own_rates)", RunsIn::Leader},
    {"BEGIN n := n + 1 / (n % 3); EXCEPTION WHEN division_by_zero THEN NULL; END", RunsIn::Leader},
    {"n := n + nextval('numbers')", RunsIn::Leader, true},
    {"INSERT INTO log VALUES (n)", RunsIn::Stock},
    {"WITH added AS (INSERT INTO log VALUES (1) RETURNING 1) SELECT n + count(*) INTO n FROM added", RunsIn::Stock},
    {"n := n + (SELECT count(*) FROM (SELECT FROM t LIMIT 3) few)", RunsIn::Stock},
    {"n := n + (SELECT count(*) FROM (SELECT FROM t0 LIMIT 3) few)", RunsIn::Stock},
    {"EXECUTE 'INSERT INTO log VALUES (1)'", RunsIn::Stock},
    {"PERFORM FROM rates FOR SHARE", RunsIn::Stock},
    {"PERFORM set_config('test.last', n::text, true)", RunsIn::Stock},
};

const char* const nestings[] = {
    "IF n IS NOT NULL THEN {}; END IF",
    "IF n IS NULL THEN NULL; ELSIF false THEN NULL; ELSE {}; END IF",
    "CASE n WHEN -1 THEN NULL; ELSE {}; END CASE",
    "FOR i IN 1..1 LOOP {}; END LOOP",
    "LOOP {}; EXIT; END LOOP",
    "DECLARE item int; BEGIN FOREACH item IN ARRAY '{1}'::int[] LOOP {}; END LOOP; END",
    "DECLARE item record; BEGIN FOR item IN SELECT 1 AS one LOOP {}; END LOOP; END",
};

// Each defines NEXT(int), which reaches PREV(int) in its own way. OWN is a free name.
const char* const indirections[] = {
    "CREATE FUNCTION NEXT(n int) RETURNS int LANGUAGE plpgsql AS 'BEGIN RETURN PREV /* call */ (n); END'",
    "CREATE FUNCTION NEXT(n int) RETURNS int LANGUAGE plpgsql AS 'DECLARE m int := PREV(n); BEGIN RETURN m; END'",
    "CREATE FUNCTION NEXT(n int) RETURNS int LANGUAGE sql AS 'SELECT 0; SELECT PREV(n)'",
    "CREATE FUNCTION NEXT(n int) RETURNS int RETURN PREV(n)",
    "CREATE FUNCTION NEXT(n int) RETURNS int LANGUAGE sql SECURITY DEFINER SET search_path = public "
    "AS 'SELECT PREV(n)'",
    "CREATE VIEW OWN AS SELECT PREV(1) AS value;"
    "CREATE FUNCTION NEXT(n int) RETURNS int LANGUAGE plpgsql AS 'BEGIN RETURN n + (TABLE OWN); END'",
    "CREATE SCHEMA OWN; CREATE OPERATOR OWN.@@@ (FUNCTION = PREV, RIGHTARG = int); GRANT USAGE ON SCHEMA OWN TO PUBLIC;"
    "CREATE FUNCTION NEXT(n int) RETURNS int LANGUAGE plpgsql SET search_path = OWN, public "
    "AS 'BEGIN RETURN @@@ n; END'",
    "CREATE DOMAIN OWN AS int CHECK (PREV(VALUE) >= 0);"
    "CREATE FUNCTION NEXT(n int) RETURNS int LANGUAGE plpgsql AS 'DECLARE m OWN := n; BEGIN RETURN m; END'",
    "CREATE TYPE OWN AS (value int); CREATE FUNCTION to_OWN(int) RETURNS OWN RETURN ROW(PREV($1))::OWN;"
    "CREATE CAST (int AS OWN) WITH FUNCTION to_OWN AS ASSIGNMENT;"
    "CREATE FUNCTION NEXT(n int) RETURNS int LANGUAGE plpgsql AS 'BEGIN RETURN (n::OWN).value; END'",
    "CREATE FUNCTION OWN(rates) RETURNS int LANGUAGE plpgsql AS 'BEGIN RETURN PREV($1.rate); END';"
    "CREATE FUNCTION NEXT(n int) RETURNS int LANGUAGE sql AS 'SELECT n + r.OWN FROM rates r'",
    "CREATE FUNCTION OWN(a int, b int DEFAULT PREV(1)) RETURNS int LANGUAGE plpgsql AS 'BEGIN RETURN a + b; END';"
    "CREATE FUNCTION NEXT(n int) RETURNS int LANGUAGE plpgsql AS 'BEGIN RETURN OWN(n); END'",
    "CREATE FUNCTION step_OWN(int, int) RETURNS int RETURN PREV($2);"
    "CREATE AGGREGATE OWN(int) (SFUNC = step_OWN, STYPE = int);"
    "CREATE FUNCTION NEXT(n int) RETURNS int LANGUAGE sql AS 'SELECT OWN(rate + n) FROM rates'",
    "CREATE FUNCTION OWN(x anyelement) RETURNS anyelement LANGUAGE plpgsql AS 'BEGIN RETURN PREV(x); END';"
    "CREATE FUNCTION NEXT(n int) RETURNS int LANGUAGE plpgsql AS 'BEGIN RETURN OWN(n); END'",
};

// CALL(x) calls the chain for some rows, and FIXED(x) does so from an IMMUTABLE function.
struct Place {
    const char* setup;
    const char* filter = "true";
    bool is_index = false;
    bool is_policy = false;
};

const Place places[] = {
    {"", "CALL(id) IS DISTINCT FROM 51"},
    {"ALTER TABLE t ALTER extra SET DEFAULT TOP(1)"},
    {"ALTER TABLE t ADD CHECK (CALL(id) >= 0)"},
    {"CREATE DOMAIN checked AS int CHECK (CALL(VALUE) >= 0); ALTER TABLE t ALTER id TYPE checked"},
    {"ALTER TABLE t ADD made int GENERATED ALWAYS AS (FIXED(id)) STORED"},
    {.setup = "CREATE INDEX ON t (FIXED(id))", .is_index = true},
    {"CREATE FUNCTION edit() RETURNS trigger LANGUAGE plpgsql AS "
     "'BEGIN NEW.extra := CALL(NEW.id); RETURN CASE WHEN NEW.id % 7 > 0 THEN NEW END; END';"
     "CREATE TRIGGER edit BEFORE INSERT ON t FOR EACH ROW EXECUTE FUNCTION edit()"},
    {"CREATE FUNCTION edit() RETURNS trigger LANGUAGE plpgsql SECURITY DEFINER SET search_path = public AS "
     "'BEGIN NEW.extra := CALL(NEW.id); RETURN NEW; END';"
     "CREATE TRIGGER edit BEFORE INSERT ON t FOR EACH ROW EXECUTE FUNCTION edit()"},
    {.setup = "ALTER TABLE t ENABLE ROW LEVEL SECURITY; CREATE POLICY p ON t WITH CHECK (CALL(id) IS DISTINCT FROM -1)",
     .is_policy = true},
};

const char* const tables = R"(
    CREATE TABLE s AS SELECT id FROM generate_series(1, {}) id;
    ANALYZE s;
    CREATE TABLE t (id int, k int DEFAULT 0, extra int) PARTITION BY LIST (k);
    CREATE TABLE t0 PARTITION OF t DEFAULT;
    CREATE TABLE rates AS SELECT 2 AS rate;
    CREATE TEMP TABLE own_rates AS TABLE rates;
    CREATE TABLE log (entry int);
    CREATE SEQUENCE numbers;
    CREATE FUNCTION process_id() RETURNS int LANGUAGE internal STABLE PARALLEL SAFE AS 'pg_backend_pid')";

const char* const last_function = R"(
    CREATE FUNCTION f0(n int) RETURNS int LANGUAGE plpgsql AS $$
    BEGIN
        IF current_setting('test.probe') = 'on' THEN
            RAISE 'in %', CASE process_id()::text WHEN current_setting('test.leader') THEN 'the leader' ELSE 'a worker' END;
        END IF;
        {};
        RETURN n;
    END $$)";

std::string replaced(std::string text, const std::string& from, const std::string& to) {
    for (std::size_t at = text.find(from); at != std::string::npos; at = text.find(from, at + to.size()))
        text.replace(at, from.size(), to);
    return text;
}

// Returns the name of the first function.
std::string add_chain(Random& random, const Hazard& hazard, Statements& setup) {
    std::string body = hazard.statement;
    for (int depth = random.between(0, 2); depth > 0; --depth) body = replaced(random.pick(nestings), "{}", body);
    setup.push_back(compose(last_function, body));

    const int length = random.between(0, 3);
    for (int link = 1; link <= length; ++link) {
        const std::string definition = replaced(random.pick(indirections), "PREV", compose("f{}", link - 1));
        setup.push_back(replaced(replaced(definition, "NEXT", compose("f{}", link)), "OWN", compose("own{}", link)));
    }
    return compose("f{}", length);
}

}  // namespace

FunctionCase generate_function_case(std::uint64_t seed) {
    Random random(seed);
    FunctionCase test;
    test.rows = is_forced(seed) ? 2000 : 55'000;
    test.setup.push_back(compose(tables, test.rows));

    const Hazard hazard = random.pick(hazards);
    const std::string top = add_chain(random, hazard, test.setup);
    test.setup.push_back(
        compose("CREATE FUNCTION sometimes(n int) RETURNS int RETURN CASE WHEN n % 50 = 0 THEN {}(n) END;"
                "CREATE FUNCTION fixed(n int) RETURNS int LANGUAGE plpgsql IMMUTABLE "
                "AS 'BEGIN RETURN CASE WHEN n % 50 = 0 THEN {}(n) END; END'",
                top, top));

    const Place place = random.pick(places);
    const auto with_calls = [&](const std::string& text) {
        return replaced(replaced(replaced(text, "CALL", "sometimes"), "FIXED", "fixed"), "TOP", top);
    };
    test.setup.push_back(with_calls(place.setup) + ";");
    test.runs_in = place.is_index && hazard.uses_sequence ? RunsIn::Stock : hazard.runs_in;

    if (place.is_policy) {
        test.setup.push_back(
            "GRANT ALL ON ALL TABLES IN SCHEMA public TO PUBLIC; GRANT ALL ON own_rates, numbers TO PUBLIC");
        test.before.push_back("SET LOCAL ROLE pg_monitor");
    }
    // The zeros make the input large enough.
    test.load =
        place.is_policy || random.percent(50)
            ? compose("INSERT INTO t (id) SELECT id FROM s WHERE {}", with_calls(place.filter))
            : compose("COPY t (id) FROM PROGRAM 'seq -f %020.0f {}' WHERE {}", test.rows, with_calls(place.filter));
    return test;
}

}  // namespace generator
