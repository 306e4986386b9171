// One libpq session.
#pragma once

#include "support/process.hpp"

#include <libpq-fe.h>
#include <chrono>
#include <cstdint>
#include <memory>
#include <stdexcept>
#include <string>
#include <vector>

namespace support {

using Row = std::vector<std::string>;

// The result of a query string's last statement, or its error.
struct Outcome {
    std::string tag;
    // Empty on success, and 08006 when the connection was lost with no word from the server.
    std::string sqlstate;
    std::string message;
    // In text form, with NULL as an empty string.
    std::vector<Row> rows;

    bool ok() const { return sqlstate.empty(); }
};

class SqlError : public std::runtime_error {
public:
    SqlError(const Outcome& outcome, const std::string& sql);
};

class Connection {
public:
    explicit Connection(const std::string& conninfo);

    // Throws SqlError if the server reports an error.
    Outcome exec(const std::string& sql);
    // Returns the server's error instead.
    Outcome try_exec(const std::string& sql);

    // Each of these throws unless the query returns exactly one value.
    std::string text(const std::string& sql);
    std::int64_t integer(const std::string& sql);
    double real(const std::string& sql);
    bool boolean(const std::string& sql);

    // The first value of every row.
    std::vector<std::string> column(const std::string& sql);

    // Statements prepared through the protocol, as drivers make them.
    void prepare(const std::string& name, const std::string& sql);
    Outcome exec_prepared(const std::string& name, const std::vector<std::string>& parameters = {});
    Outcome try_exec_prepared(const std::string& name, const std::vector<std::string>& parameters = {});

    // Starts a query and returns at once. Collect its outcome with wait().
    void send(const std::string& sql);
    // Whether the query that was sent has yet to give its first result.
    bool busy();
    // Returns the server's error as try_exec does, and throws when the deadline passes.
    Outcome wait();
    void cancel();

    // How long any one query may take before it counts as hung.
    void set_deadline(std::chrono::milliseconds deadline) { deadline_ = deadline; }

    // The notices and warnings received since the previous call, each as "SEVERITY:  text".
    std::vector<std::string> take_notices();

    int backend_pid() const { return PQbackendPID(handle_.get()); }
    int major_version() const { return PQserverVersion(handle_.get()) / 10000; }
    PGconn* handle() { return handle_.get(); }

private:
    void check_sent(int sent, const std::string& sql);
    void await_result(std::chrono::steady_clock::time_point give_up);
    Outcome successful(Outcome outcome) const;

    // On the heap, so that the address libpq was given survives a move.
    std::unique_ptr<std::vector<std::string>> notices_ = std::make_unique<std::vector<std::string>>();
    std::unique_ptr<PGconn, decltype(&PQfinish)> handle_;
    std::chrono::milliseconds deadline_ = hang_deadline;
    std::string last_sql_;
};

}  // namespace support
