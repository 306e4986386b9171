#include "generated/load_case.hpp"

#include "fixtures/text.hpp"

namespace generator {
namespace {

void observe_rows_per_partition(Case& test) {
    std::vector<std::string> names;
    for (const Column& column : test.columns) {
        if (column.repeatable) names.push_back(column.name);
    }
    test.observations.push_back(
        compose("SELECT tableoid::regclass::text, count(*), "
                "sum(hashtextextended(ROW({})::text, 0)) FROM t GROUP BY tableoid ORDER BY 1",
                join(names)));
}

}  // namespace

std::string Case::supplied_after_id() const {
    std::string names;
    for (const Column& column : columns) {
        if (column.supplied && column.name != "id") names += ", " + column.name;
    }
    return names;
}

std::string Case::script() const {
    const std::string opening = surroundings.opening_script();
    return (in_transaction ? opening + script_of(setup) : script_of(setup) + "\\connect\n" + opening) +
           script_of(session_setup) + script_of(settings) + script_of(before_load) +
           script_of(surroundings.last_settings()) + script_of({load}) + script_of(observations) +
           script_of(after_load);
}

void add_settings(Random& random, Case& test) {
    const auto set = [&](const char* name, const auto& value) {
        test.settings.push_back(compose("SET {} = '{}'", name, value));
    };
    // Past 4,096 rows an unforced load leaves the stock path, and it gains workers if it lasts long enough.
    const bool forced = test.surroundings.forced;
    test.rows = forced ? random.pick({3, 300, 2000, 2000, 5000}) : random.pick({2000, 4200, 4200, 5000, 6000, 9000});
    if (!forced && random.percent(7)) test.rows = known_large_rows + 2000;

    set("braid.write_routing", random.pick({"adaptive", "adaptive", "pinned", "round_robin"}));
    set("braid.write_mem", random.pick({"1MB", "1MB", "4MB", "32MB"}));
    set("min_parallel_table_scan_size", random.percent(forced ? 85 : 60) ? "0" : "8MB");
    set("gin_pending_list_limit", "64kB");
    if (random.percent(forced ? 50 : 30)) {
        // Gives a source that groups or sorts a Gather of its own, and makes any plan count as costly.
        set("parallel_setup_cost", 0);
        set("parallel_tuple_cost", 0);
    }
}

Case generate(std::uint64_t seed) {
    Random random(seed);
    Case test;
    test.surroundings = load_surroundings(random, seed);
    for (const auto step : {add_settings, add_columns, add_tables, add_constraints_and_indexes, add_data,
                            add_leader_work, add_fault, add_load})
        step(random, test);
    observe_rows_per_partition(test);
    return test;
}

}  // namespace generator
