// Makes up a schema, data and a load from a seed.
//
// Each step below adds its part to a Case. A step draws from a table of small functions or strings, so covering a new
// feature means adding an entry to one of those tables.
#pragma once

#include <cstdint>
#include <iterator>
#include <random>
#include <string>
#include <utility>
#include <vector>

namespace generator {

// The standard distributions and std::shuffle differ between libraries, and a seed must mean the same everywhere.
// For the same reason, never draw twice in one expression: the order of evaluation is the compiler's choice.
class Random {
public:
    explicit Random(std::uint64_t seed) : engine_(seed) {}

    int between(int low, int high) { return low + static_cast<int>(engine_() % static_cast<unsigned>(high - low + 1)); }
    bool percent(int chance) { return between(1, 100) <= chance; }

    template <typename Choices>
    auto pick(const Choices& choices) {
        return std::data(choices)[between(0, static_cast<int>(std::size(choices)) - 1)];
    }
    template <typename Choice>
    Choice pick(std::initializer_list<Choice> choices) {
        return pick<std::initializer_list<Choice>>(choices);
    }

    template <typename Item>
    void shuffle(std::vector<Item>& items) {
        for (int last = static_cast<int>(items.size()) - 1; last > 0; --last)
            std::swap(items.begin()[last], items.begin()[between(0, last)]);
    }

private:
    std::mt19937_64 engine_;
};

using Statements = std::vector<std::string>;

// Roles belong to the cluster, so the test drops this one when it is done.
inline constexpr const char* loader_role = "generated_loader";
// Breaks the foreign key, the policy and the view's condition.
inline constexpr const char* forbidden_amount = "0.01";

struct Column {
    std::string name;
    std::string definition;
    // Whether the load takes it from the column of that name in the table `source`.
    bool supplied = true;
    // Whether two runs must store the same value.
    bool repeatable = true;
};

struct Case {
    // The table is called t. The load goes into `target`, which is t or one of its partitions.
    std::vector<Column> columns;
    std::vector<std::string> parents;
    std::vector<std::string> leaves;
    std::string target;
    bool has_null_keys = false;
    bool has_expression_keys = false;
    bool has_deferrable_key = false;
    int rows = 0;
    bool in_transaction = false;

    // Each is empty if the load does without it.
    std::string role;
    std::string view;
    std::string on_conflict;
    std::string returning;

    // The script, in the order it runs. Only `load` may fail, and only if there is a fault.
    Statements setup;
    Statements settings;
    Statements before_load;
    std::string load;
    Statements after_load;
    // Queries that must answer as on stock, both straight after the load and at the end.
    Statements observations;

    bool has_fault = false;
    bool expects_workers = true;

    // The names of the supplied columns after id, each with a comma in front.
    std::string supplied_after_id() const;
    std::string script() const;
};

void add_columns(Random& random, Case& test);
void add_tables(Random& random, Case& test);
void add_constraints_and_indexes(Random& random, Case& test);
void add_settings(Random& random, Case& test);
void add_data(Random& random, Case& test);
void add_leader_work(Random& random, Case& test);
void add_fault(Random& random, Case& test);
void add_load(Random& random, Case& test);

Case generate(std::uint64_t seed);

}  // namespace generator
