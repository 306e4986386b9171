#include "copy_checks.hpp"

#include "checks.hpp"

#include <fstream>

namespace {

// The server adds this line to the context of any error from a worker.
std::string without_worker_context(std::string message) {
    const std::string line = "parallel worker\n";
    if (const std::size_t at = message.find(line); at != std::string::npos) message.erase(at, line.size());
    return message;
}

CopyResult run_and_roll_back(Connection& db, const Copy& copy, bool on_braid) {
    CopyResult result;
    db.exec(compose("BEGIN; SET LOCAL braid.enable_write = {}; {}", on_braid, copy.before));
    db.take_notices();
    result.outcome = try_copy(db, copy);
    result.notices = join(db.take_notices(), "");
    if (result.outcome.ok()) {
        db.exec("SET LOCAL ROLE NONE");
        const support::Row last = db.exec("SELECT worker_rows, fallback_reasons FROM braid.last_write()").rows.at(0);
        result.worker_rows = std::stoll(last[0]);
        result.fallback_reasons = last[1];
        result.rows = checksum(db, "(SELECT tableoid::regclass::text AS leaf, * FROM t)");
    }
    db.exec("ROLLBACK");
    return result;
}

}  // namespace

Outcome try_copy(Connection& db, const Copy& copy) {
    const auto statement = [&](const std::string& source) {
        return compose("COPY {} FROM {} {}", copy.target, source, copy.options);
    };
    if (copy.from == From::Stdin) return support::try_copy_in(db, statement("STDIN"), copy.data, copy.message_bytes);

    static const support::ScratchDirectory directory;
    const std::string file = directory.path() / "input";
    std::ofstream(file, std::ios::binary) << copy.data;
    return db.try_exec(statement(compose(copy.from == From::File ? "'{}'" : "PROGRAM 'cat \"{}\"'", file)));
}

CopyResult check_same_as_stock(Connection& db, const Copy& copy) {
    const CopyResult stock = run_and_roll_back(db, copy, false);
    CopyResult braid = run_and_roll_back(db, copy, true);
    BOOST_TEST(braid.outcome.tag == stock.outcome.tag);
    BOOST_TEST(braid.outcome.sqlstate == stock.outcome.sqlstate);
    BOOST_TEST(without_worker_context(braid.outcome.message) == stock.outcome.message);
    BOOST_TEST(braid.notices == stock.notices);
    BOOST_TEST(braid.rows == stock.rows);
    return braid;
}

void check_loads_as_stock(Connection& db, const Copy& copy, std::int64_t rows) {
    const CopyResult result = check_same_as_stock(db, copy);
    BOOST_TEST(result.outcome.tag == compose("COPY {}", rows), result.outcome.tag << result.outcome.message);
    BOOST_TEST(result.worker_rows > 0, "no worker wrote: " << result.fallback_reasons);
}

void check_fails_as_stock(Connection& db, const Copy& copy, const std::string& text) {
    const std::string message = check_same_as_stock(db, copy).outcome.message;
    BOOST_TEST(contains(message, text), "'" << text << "' is not in: " << message);
}

std::string numbered_lines(int first, int last, char delimiter, const std::string& line_end) {
    std::ostringstream lines;
    for (int id = first; id <= last; ++id) lines << id << delimiter << id % 4 << delimiter << "row " << id << line_end;
    return lines.str();
}
