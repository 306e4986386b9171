#include "generator.hpp"

#include "text.hpp"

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
    std::string text;
    for (const Statements& part : {setup, settings, before_load, Statements{load}, observations, after_load}) {
        for (const std::string& statement : part) text += statement + ";\n";
    }
    return text;
}

void add_settings(Random& random, Case& test) {
    const auto set = [&](const char* name, const auto& value) {
        test.settings.push_back(compose("SET {} = '{}'", name, value));
    };
    // Unforced, a load starts on the stock path and moves to workers midway, if it lasts long enough for them.
    const bool forced = random.percent(90);
    const int writers = random.pick({1, 2, 2, 3, 3, 4, 4, 6});
    test.rows = forced ? random.pick({3, 300, 2000, 2000, 5000}) : 12'000;
    test.expects_workers = forced && writers > 1;

    set("braid.force", forced ? "on" : "off");
    set("braid.max_writers", writers);
    set("braid.write_routing", random.pick({"adaptive", "pinned", "round_robin"}));
    set("braid.write_mem", random.pick({"1MB", "1MB", "4MB", "32MB"}));
    set("parallel_leader_participation", random.percent(75) ? "on" : "off");
    set("min_parallel_table_scan_size", random.percent(85) ? "0" : "8MB");
    set("gin_pending_list_limit", "64kB");
    if (random.percent(50)) {
        // Gives a source that groups or sorts a Gather of its own.
        set("parallel_setup_cost", 0);
        set("parallel_tuple_cost", 0);
    }
}

Case generate(std::uint64_t seed) {
    Random random(seed);
    Case test;
    for (const auto step : {add_settings, add_columns, add_tables, add_constraints_and_indexes, add_data,
                            add_leader_work, add_fault, add_load})
        step(random, test);
    observe_rows_per_partition(test);
    return test;
}

}  // namespace generator
