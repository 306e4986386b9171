#include "support/connection.hpp"

#include <poll.h>
#include <utility>

namespace support {
namespace {

using Result = std::unique_ptr<PGresult, decltype(&PQclear)>;

Outcome outcome_of(PGresult* result) {
    Outcome outcome;
    if (PQresultStatus(result) == PGRES_FATAL_ERROR) {
        const char* sqlstate = PQresultErrorField(result, PG_DIAG_SQLSTATE);
        outcome.sqlstate = sqlstate != nullptr ? sqlstate : "08006";
        outcome.message = PQresultErrorMessage(result);
        return outcome;
    }
    outcome.tag = PQcmdStatus(result);
    for (int row = 0; row < PQntuples(result); ++row) {
        Row& values = outcome.rows.emplace_back();
        for (int field = 0; field < PQnfields(result); ++field) values.emplace_back(PQgetvalue(result, row, field));
    }
    return outcome;
}

void keep_notice(void* notices, const char* message) {
    static_cast<std::vector<std::string>*>(notices)->emplace_back(message);
}

}  // namespace

SqlError::SqlError(const Outcome& outcome, const std::string& sql)
    : std::runtime_error(outcome.sqlstate + " " + outcome.message + "in: " + sql) {}

Connection::Connection(const std::string& conninfo) : handle_(PQconnectdb(conninfo.c_str()), PQfinish) {
    if (PQstatus(handle()) != CONNECTION_OK)
        throw std::runtime_error(std::string("could not connect: ") + PQerrorMessage(handle()));
    PQsetNoticeProcessor(handle(), keep_notice, notices_.get());
}

Outcome Connection::exec(const std::string& sql) { return successful(try_exec(sql)); }

Outcome Connection::try_exec(const std::string& sql) {
    send(sql);
    return wait();
}

std::string Connection::text(const std::string& sql) {
    const Outcome outcome = exec(sql);
    if (outcome.rows.size() != 1 || outcome.rows[0].size() != 1)
        throw std::runtime_error("expected one value, got " + std::to_string(outcome.rows.size()) + " rows in: " + sql);
    return outcome.rows[0][0];
}

std::int64_t Connection::integer(const std::string& sql) {
    const std::string value = text(sql);
    if (value.empty()) throw std::runtime_error("expected a number, got NULL in: " + sql);
    return std::stoll(value);
}

double Connection::real(const std::string& sql) { return std::stod(text(sql)); }

bool Connection::boolean(const std::string& sql) { return text(sql) == "t"; }

std::vector<std::string> Connection::column(const std::string& sql) {
    std::vector<std::string> values;
    for (Row& row : exec(sql).rows) values.push_back(std::move(row.at(0)));
    return values;
}

void Connection::prepare(const std::string& name, const std::string& sql) {
    check_sent(PQsendPrepare(handle(), name.c_str(), sql.c_str(), 0, nullptr), sql);
    successful(wait());
}

Outcome Connection::exec_prepared(const std::string& name, const std::vector<std::string>& parameters) {
    return successful(try_exec_prepared(name, parameters));
}

Outcome Connection::try_exec_prepared(const std::string& name, const std::vector<std::string>& parameters) {
    std::vector<const char*> values;
    for (const std::string& parameter : parameters) values.push_back(parameter.c_str());
    const int count = static_cast<int>(values.size());
    check_sent(PQsendQueryPrepared(handle(), name.c_str(), count, values.data(), nullptr, nullptr, 0), name);
    return wait();
}

void Connection::send(const std::string& sql) { check_sent(PQsendQuery(handle(), sql.c_str()), sql); }

bool Connection::busy() { return PQconsumeInput(handle()) != 0 && PQisBusy(handle()) != 0; }

Outcome Connection::wait() {
    const auto give_up = std::chrono::steady_clock::now() + deadline_;
    Outcome outcome;
    for (;;) {
        await_result(give_up);
        const Result result(PQgetResult(handle()), PQclear);
        if (!result) return outcome;
        // After a FATAL error libpq adds one of its own about the closed socket. The first tells more.
        if (outcome.ok()) outcome = outcome_of(result.get());
    }
}

void Connection::cancel() {
    const std::unique_ptr<PGcancel, decltype(&PQfreeCancel)> request(PQgetCancel(handle()), PQfreeCancel);
    char error[256] = "";
    if (!request || PQcancel(request.get(), error, sizeof error) == 0)
        throw std::runtime_error(std::string("could not cancel: ") + error);
}

std::vector<std::string> Connection::take_notices() { return std::exchange(*notices_, {}); }

void Connection::check_sent(int sent, const std::string& sql) {
    if (sent == 0) throw std::runtime_error(PQerrorMessage(handle()) + ("in: " + sql));
    last_sql_ = sql;
}

void Connection::await_result(std::chrono::steady_clock::time_point give_up) {
    constexpr int poll_milliseconds = 100;
    while (PQisBusy(handle()) != 0) {
        if (std::chrono::steady_clock::now() > give_up) throw std::runtime_error("gave up waiting for: " + last_sql_);
        pollfd socket{.fd = PQsocket(handle()), .events = POLLIN, .revents = 0};
        if (poll(&socket, 1, poll_milliseconds) > 0 && PQconsumeInput(handle()) == 0) return;
    }
}

Outcome Connection::successful(Outcome outcome) const {
    if (!outcome.ok()) throw SqlError(outcome, last_sql_);
    return outcome;
}

}  // namespace support
