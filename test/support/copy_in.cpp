#include "support/copy_in.hpp"

namespace support {

CopyIn::CopyIn(Connection& session, const std::string& statement) : session_(session) {
    session.send(statement);
    const std::unique_ptr<PGresult, decltype(&PQclear)> result(PQgetResult(session.handle()), PQclear);
    if (PQresultStatus(result.get()) == PGRES_COPY_IN) return;
    const char* sqlstate = PQresultErrorField(result.get(), PG_DIAG_SQLSTATE);
    if (sqlstate == nullptr) throw std::runtime_error("the server asked for no data in: " + statement);
    refusal_ = {.tag = "", .sqlstate = sqlstate, .message = PQresultErrorMessage(result.get()), .rows = {}};
    session.wait();
}

// A failure to send shows in the outcome.
void CopyIn::send(std::string_view data, std::size_t message_bytes) {
    for (std::size_t start = 0; !refusal_ && start < data.size(); start += message_bytes) {
        const std::string_view message = data.substr(start, message_bytes);
        if (PQputCopyData(session_.handle(), message.data(), static_cast<int>(message.size())) != 1) return;
    }
    PQflush(session_.handle());
}

Outcome CopyIn::end(const char* failure) {
    if (refusal_) return *refusal_;
    PQputCopyEnd(session_.handle(), failure);
    return session_.wait();
}

Outcome try_copy_in(Connection& session, const std::string& statement, std::string_view data,
                    std::size_t message_bytes) {
    CopyIn copy(session, statement);
    copy.send(data, message_bytes);
    return copy.finish();
}

}  // namespace support
