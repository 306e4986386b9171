// The COPY workloads. Their files are in the server's data directory, which is where a relative path starts.
#include "bench/copy_cases.hpp"

#include <algorithm>
#include <array>

#include "support/copy_in.hpp"

namespace bench {
namespace {

using support::Connection;

// Cut at a line end, which in these files is always a border between records.
const std::string make_halves = " && split --number=l/2 --numeric-suffixes input input.";

std::string file_of(Part part) { return std::array{"input", "input.00", "input.01"}[static_cast<int>(part)]; }

std::string statement(const std::string& source, Part part, const std::string& target = "t") {
    return "COPY " + target + " FROM " + source +
           (part == Part::second_half ? " (FORMAT csv)" : " (FORMAT csv, HEADER)");
}

void copy_from_file(Connection& session, Part part) { session.exec(statement("'" + file_of(part) + "'", part)); }

// Fetches each part on its first use, which is in the warm-up.
struct CopyFromStdin {
    void operator()(Connection& session, Part part) {
        std::string& data = parts[static_cast<int>(part)];
        if (data.empty()) data = support::read_file(session.text("SHOW data_directory") + "/" + file_of(part));
        const support::Outcome outcome = support::try_copy_in(session, statement("STDIN", part), data);
        if (!outcome.ok()) throw support::SqlError(outcome, statement("STDIN", part));
    }

    std::array<std::string, 3> parts;
};

BulkCase as_copy(const BulkCase& insert, const std::string& name, const std::string& make_file, Load load) {
    return {.name = name,
            .target = 4.5,
            .setup = insert.setup + make_file,
            .make_target = insert.make_target,
            .statement = "",
            .source = "",
            .load = std::move(load)};
}

}  // namespace

std::vector<BulkCase> with_copy_cases(std::vector<BulkCase> cases) {
    const BulkCase hot = *std::ranges::find(cases, "hot", &BulkCase::name);
    const BulkCase flights = *std::ranges::find(cases, "flights", &BulkCase::name);
    const std::string hot_file = "COPY hot TO PROGRAM 'cat >input" + make_halves + "' (FORMAT csv, HEADER);";
    const std::string flights_file =
        "COPY (SELECT LIMIT 0) TO PROGRAM 'xz -dc \"$BRAID_DATA/flights.csv.xz\" >input" + make_halves + "';";
    cases.push_back(as_copy(hot, "copy_file", hot_file, copy_from_file));
    cases.push_back(as_copy(hot, "copy_stdin", hot_file, CopyFromStdin{}));
    cases.push_back(as_copy(flights, "copy_flights", flights_file, copy_from_file));
    cases.back().target = flights.target;

    const BulkCase identity = *std::ranges::find(cases, "identity", &BulkCase::name);
    cases.push_back(
        as_copy(identity, "copy_identity",
                "COPY hot (p, u, ts, v, note) TO PROGRAM 'cat >input" + make_halves + "' (FORMAT csv, HEADER);",
                [](Connection& session, Part part) {
                    session.exec(statement("'" + file_of(part) + "'", part, "t (p, u, ts, v, note)"));
                }));
    cases.back().target = identity.target;
    cases.back().compared_when_split = identity.compared_when_split;

    BulkCase into_new = as_copy(hot, "copy_into_new", hot_file, [](Connection& session, Part part) {
        session.exec("CREATE TABLE t (LIKE hot);" + statement("'input'", part));
    });
    into_new.target = 4.0;
    into_new.make_target = "SELECT";
    into_new.can_be_split = false;
    cases.push_back(into_new);
    return cases;
}

std::vector<SmallCase> with_copy_cases(std::vector<SmallCase> cases) {
    const std::string file = "COPY (TABLE source ORDER BY id LIMIT 100) TO PROGRAM 'cat >input' (FORMAT csv, HEADER);";
    cases.push_back({"COPY of 100 rows, 32 partitions", cases.front().setup + file, statement("'input'", Part::whole)});
    return cases;
}

}  // namespace bench
