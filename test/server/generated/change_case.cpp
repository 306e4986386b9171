#include "generated/change_case.hpp"

#include "fixtures/text.hpp"

namespace generator {
namespace {

// Each statement has at most one kind of fault, so that its SQLSTATE does not depend on which row comes first.
class ChangeWriter {
public:
    ChangeWriter(Random& random, const ChangedTable& table, int version)
        : random_(random), table_(table), version_(version) {}

    std::string statement(bool is_first) {
        is_first_ = is_first;
        has_fault_ = random_.percent(12);
        target_ = table_.has_view && random_.percent(70) ? "w AS t" : "t";
        const int kind = random_.between(1, 100);
        if (kind <= 30) return with_returning(update());
        if (kind <= 45) return with_returning(remove());
        if (kind <= 65 && !table_.key_is_deferrable) return with_returning(upsert());
        if (kind <= 85) return version_ >= 17 ? with_returning(merge()) : merge();
        if (kind <= 90)
            return "INSERT INTO t (id, k, n, v) SELECT id + " + std::to_string(++loads_ * 10'000'000) +
                   ", k, n, v FROM s";
        return through_cte();
    }

private:
    std::string with_returning(const std::string& statement) {
        if (!random_.percent(25)) return statement;
        if (version_ >= 18 && random_.percent(50)) return statement + " RETURNING old.id, old.n, new.k, md5(new.v)";
        if (statement.starts_with("MERGE")) return statement + " RETURNING merge_action(), s.n, t.id, t.n";
        const bool is_plain_upsert = statement.starts_with("INSERT") && !table_.is_partitioned && target_ == "t";
        return statement + " RETURNING t.id, t.k, t.n, md5(t.v)" + (is_plain_upsert ? ", xmax = 0" : "");
    }

    // `other` is a row with the same columns.
    std::string assignments(const std::string& other, bool may_move) {
        if (std::exchange(has_fault_, false)) {
            return compose("n = CASE WHEN t.id % 20 = 2 THEN {} ELSE t.n END",
                           random_.pick({"-1", "-2", "-3", "1 / (t.n - t.n)"}));
        }
        const std::vector<std::string> choices{
            compose("n = (t.n + {}.n) % 1000", other),
            compose("v = md5({}.v)", other),
            compose("id = t.id, k = t.k, n = {}.n, v = {}.v", other, other),
            compose("(n, v) = ROW(7, repeat(left({}.v, 32), CASE WHEN t.id % 89 = 0 THEN 300 ELSE 1 END))", other),
            may_move ? "k = (t.k + 1) % 4" : "n = NULL",
            may_move ? "k = CASE WHEN t.id % 6 = 0 THEN 3 - t.k ELSE t.k END, n = 5" : "n = 5",
        };
        return random_.pick(choices);
    }

    // A row that moves could meet one with its id that an upsert has put there. So only the first statement moves.
    bool may_move() const { return is_first_; }

    std::string condition() {
        return random_.pick({"true", "true", "t.id % 5 <> 1", "t.k IN (0, 1)", "t.n < 800",
                             "t.id IN (SELECT id FROM s)", "NOT EXISTS (SELECT FROM s WHERE s.id = t.id + 3)",
                             "t.id > (SELECT min(id) FROM s)"});
    }

    // Sometimes each row of the target comes up twice.
    std::string joined() { return random_.pick({"s", "s", "(TABLE s UNION ALL TABLE s) s"}); }

    std::string update() {
        if (is_first_ && !has_fault_ && random_.percent(15)) {
            return compose("UPDATE {} SET id = id {}", target_, random_.pick({"- 4", "+ 4", "+ 5000000"}));
        }
        const bool is_join = random_.percent(40);
        const std::string set = assignments(is_join ? "s" : "t", may_move());
        return is_join ? compose("UPDATE {} SET {} FROM {} WHERE s.id = t.id", target_, set, joined())
                       : compose("UPDATE {} SET {} WHERE {}", target_, set, condition());
    }

    std::string remove() {
        return random_.percent(40) ? compose("DELETE FROM {} USING {} WHERE s.id = t.id", target_, joined())
                                   : compose("DELETE FROM {} WHERE {}", target_, condition());
    }

    std::string upsert() {
        const std::string start = compose("INSERT INTO {} (id, k, n, v) ", target_);
        const std::string repeated =
            "SELECT s.id, k, (n + copy) % 1000, v FROM generate_series(0, 2) copy, s ORDER BY " +
            std::string(random_.pick({"copy, id", "id, copy"}));
        if (random_.percent(35))
            return start + repeated + " ON CONFLICT " + random_.pick({"", "(id, k)"}) + " DO NOTHING";
        std::string source = random_.pick({"SELECT * FROM s", "SELECT DISTINCT ON (id) * FROM s ORDER BY id, n"});
        if (random_.percent(10) && !has_fault_) source = repeated;
        const std::string set = assignments("excluded", false);
        return compose("{}{} ON CONFLICT (id, k) DO UPDATE SET {}{}", start, source, set,
                       random_.percent(30) ? " WHERE t.n < excluded.n" : "");
    }

    std::string merge() {
        const bool repeats = !has_fault_ && random_.percent(8);
        std::string text = compose("MERGE INTO {} USING {} ON t.id = s.id", version_ >= 17 ? target_ : "t",
                                   repeats ? "(TABLE s UNION ALL SELECT * FROM s WHERE id <= 20) s" : "s");
        const size_t without_clauses = text.size();
        if (random_.percent(30)) text += " WHEN MATCHED AND t.id % 10 = 4 THEN DELETE";
        if (random_.percent(20)) text += " WHEN MATCHED AND s.n < 100 THEN DO NOTHING";
        if (random_.percent(80)) text += " WHEN MATCHED THEN UPDATE SET " + assignments("s", may_move());
        if (version_ >= 17 && random_.percent(30)) {
            text += compose(" WHEN NOT MATCHED BY SOURCE AND t.id % 3 = 0 THEN {}",
                            random_.pick({"DELETE", "UPDATE SET n = 1"}));
        }
        if (text.size() == without_clauses || random_.percent(75)) {
            text += compose(" WHEN NOT MATCHED {} THEN INSERT (id, k, n, v) VALUES (s.id, s.k, s.n, s.v)",
                            random_.pick({"", "AND s.n > 50"}));
        }
        return text;
    }

    std::string through_cte() {
        if (random_.percent(25)) {
            return "WITH i AS (INSERT INTO archive TABLE s RETURNING n) SELECT count(*), sum(n) FROM i";
        }
        return compose("WITH c AS ({} RETURNING t.id, t.k, t.n, t.v) {}", random_.percent(60) ? remove() : update(),
                       random_.pick({"INSERT INTO archive TABLE c", "INSERT INTO archive TABLE c",
                                     "SELECT count(*), sum(n) FROM c", "SELECT count(*) FROM (TABLE c LIMIT 5) few"}));
    }

    Random& random_;
    const ChangedTable& table_;
    int version_;
    std::string target_;
    bool is_first_ = true;
    bool has_fault_ = false;
    int loads_ = 0;
};

}  // namespace

std::string ChangeCase::script() const {
    return script_of(setup) + surroundings.opening_script() + surroundings.begin() + ";\n" +
           script_of(surroundings.last_settings()) + script_of(steps);
}

ChangeCase generate_change_case(std::uint64_t seed, int version) {
    Random random(seed);
    ChangeCase test;
    test.surroundings = is_forced(seed) ? forced_surroundings(random) : unforced_surroundings(random);
    test.surroundings.temp_file_limit.clear();
    if (test.surroundings.forced && random.percent(25)) test.surroundings.become = "ROLE";
    if (random.percent(30)) test.surroundings.settings.push_back("SET braid.write_mem = '1MB'");
    const ChangedTable table = add_changed_table(random, test);

    ChangeWriter writer(random, table, version);
    const int statements = random.between(1, test.surroundings.forced ? 4 : 2);
    for (int number = 0; number < statements; ++number) {
        const bool has_savepoint = random.percent(25);
        if (has_savepoint) test.steps.push_back("SAVEPOINT step");
        test.steps.push_back(writer.statement(number == 0));
        if (has_savepoint) test.steps.push_back(random.pick({"ROLLBACK TO step", "RELEASE step"}));
    }
    return test;
}

}  // namespace generator
