// The rows that a generated load reads, and the one thing that may be wrong with them.
#include "fixtures/text.hpp"
#include "generated/load_case.hpp"

namespace generator {
namespace {

// An expression over id with values from 0 to 11.
std::string key_distribution(Random& random, const Case& test) {
    const std::string scattered = compose("(hashint8extended(id, {}) & 65535) % 12", random.between(1, 1000));
    const int hot = random.between(0, 11);
    const std::string key = random.pick({
        scattered,
        scattered,
        compose("CASE WHEN id % 10 = 0 THEN {} ELSE {} END", scattered, hot),
        compose("(id - 1) * 12 / {}", test.rows),
        compose("{}", hot),
    });
    if (test.has_null_keys) return compose("(CASE WHEN id % {} <> 0 THEN {} END)::int", random.between(2, 40), key);
    return compose("({})::int", key);
}

// Sizes, in units of 32 bytes, on both sides of the TOAST threshold and of the largest row that a batch takes.
const char* const note_lengths[] = {
    "1",
    "id % 5",
    "CASE WHEN id % 3 <> 0 THEN id % 4 END",
    "CASE WHEN id % 20 = 0 THEN 50 + id % 30 ELSE 1 END",
    "CASE WHEN id % 50 = 0 THEN 400 ELSE 1 END",
    "CASE WHEN id % 1000 = 250 THEN 20000 ELSE 2 END",
};

// Some row of the source, wherever it is.
std::string victim(Random& random) {
    return compose("id = (SELECT id FROM source ORDER BY hashint8extended(id, {}) LIMIT 1)", random.between(1, 1000));
}

void spoil_one_row(Random& random, Case& test, const std::string& assignment) {
    test.setup.push_back(compose("UPDATE source SET {} WHERE {}", assignment, victim(random)));
}

void duplicate_one_row(Random& random, Case& test) {
    test.setup.push_back("INSERT INTO source SELECT * FROM source WHERE " + victim(random));
}

// Takes a leaf away, or sends a partition a row with the keys of some other one.
void misplace_rows(Random& random, Case& test) {
    if (test.target == "t" && !test.parents.empty())
        test.setup.push_back("DROP TABLE " + random.pick(test.leaves));
    else
        spoil_one_row(random, test, "a = (a + 5) % 12, b = (b + 6) % 12, c = 'word l', d = '2026-12-01'");
}

void use_forbidden_amount(Random& random, Case& test) {
    spoil_one_row(random, test, compose("amount = {}", forbidden_amount));
}

using Fault = void (*)(Random&, Case&);

// Each can raise just one SQLSTATE, or none if the schema lacks the constraint that it breaks.
const Fault faults[] = {
    duplicate_one_row,
    duplicate_one_row,
    misplace_rows,
    misplace_rows,
    use_forbidden_amount,
    use_forbidden_amount,
    [](Random& random, Case& test) { spoil_one_row(random, test, "amount = -1"); },
    [](Random& random, Case& test) { spoil_one_row(random, test, "amount = NULL"); },
    [](Random& random, Case& test) { spoil_one_row(random, test, "amount = 1e12"); },
    [](Random& random, Case& test) { spoil_one_row(random, test, "code = 'longer than eight'"); },
    [](Random& random, Case& test) { spoil_one_row(random, test, "divisor = 0"); },
};

}  // namespace

void add_data(Random& random, Case& test) {
    test.setup.push_back(
        "CREATE TABLE source (id bigint, a int, b int, c text, d date, amount numeric, code text, "
        "note text, divisor int)");
    if (random.percent(50)) test.setup.push_back("ALTER TABLE source ALTER note SET STORAGE EXTERNAL");

    std::vector<std::string> keys;
    for (int i = 0; i < 4; ++i) keys.push_back(key_distribution(random, test));
    const char* note_length = test.is_large() ? "id % 3" : random.pick(note_lengths);
    test.setup.push_back(
        compose("INSERT INTO source SELECT id, {}, {}, 'word ' || chr(97 + {}), "
                "make_date(2026, 1 + {}, 1), id % 1000 / 4.0, to_hex(id), "
                "repeat(md5(id::text), ({})::int), 1 FROM generate_series(1, {}::bigint) id",
                keys[0], keys[1], keys[2], keys[3], note_length, test.rows));
    if (test.target != "t") {
        test.setup.push_back(
            compose("DO $$BEGIN EXECUTE 'DELETE FROM source WHERE NOT ' || "
                    "coalesce(pg_get_partition_constraintdef('{}'::regclass), 'true'); END$$",
                    test.target));
    }

    // Rows that are there already, and free space among them. A load that reads its own target needs some.
    if (random.percent(40)) {
        test.setup.push_back(compose("INSERT INTO t (id{}) SELECT id + 100000{} FROM source WHERE id <= 1500",
                                     test.supplied_after_id(), test.supplied_after_id()));
        test.setup.push_back("DELETE FROM t WHERE id % 3 = 0");
        if (!test.in_transaction) test.setup.push_back("VACUUM t");
    }
    test.setup.push_back("ANALYZE source");
    // Stale statistics make a load start all its writers at once, or leave a large one to be found out.
    if (!test.surroundings.forced && (test.rows < 4096 || random.percent(test.is_large() ? 20 : 50))) {
        test.setup.push_back(compose("UPDATE pg_class SET reltuples = {} WHERE oid = 'source'::regclass",
                                     test.is_large() ? 2000 : 4 * known_large_rows));
    }
}

void add_fault(Random& random, Case& test) {
    test.has_fault = random.percent(test.surroundings.forced ? 40 : 25);
    if (test.has_fault) random.pick(faults)(random, test);
}

}  // namespace generator
