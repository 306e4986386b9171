#pragma once

#include "support/connection.hpp"

#include <cstdint>
#include <string>

// The BraidInsert node of an executed statement's plan.
class ExplainedInsert {
public:
    ExplainedInsert(support::Connection& db, const std::string& insert);

    std::string text(const std::string& key) const;
    std::int64_t integer(const std::string& key) const { return std::stoll(text(key)); }
    // Rows written by the least busy writer.
    std::int64_t fewest_rows_of_a_writer() const;

private:
    std::string node_expression() const;

    support::Connection& db_;
    std::string plan_;
};
