// The client's side of COPY FROM STDIN.
#pragma once

#include "support/connection.hpp"

#include <optional>
#include <string>
#include <string_view>

namespace support {

// One COPY, from its statement to its outcome. Between the two, the session can do nothing else.
class CopyIn {
public:
    static constexpr std::size_t usual_message_bytes = 64 * 1024;

    CopyIn(Connection& session, const std::string& statement);

    // Returns once the data is on its way. It does nothing if the server has refused the statement.
    void send(std::string_view data, std::size_t message_bytes = usual_message_bytes);

    // These return the server's error, as Connection::try_exec does.
    Outcome finish() { return end(nullptr); }
    Outcome abort(const std::string& reason) { return end(reason.c_str()); }

private:
    Outcome end(const char* failure);

    Connection& session_;
    std::optional<Outcome> refusal_;
};

Outcome try_copy_in(Connection& session, const std::string& statement, std::string_view data,
                    std::size_t message_bytes = CopyIn::usual_message_bytes);

}  // namespace support
