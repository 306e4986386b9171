// Running generated statements in their surroundings.
#pragma once

#include "fixtures/fixture.hpp"
#include "generated/surroundings.hpp"

#include <functional>
#include <optional>
#include <string>

// Has the role and the table that surroundings need. `db` is for setting cases up.
class Surrounded : public Server {
public:
    Surrounded();
    ~Surrounded();

    // A session that has its history and its defaults behind it, and lasts until the next call. Forced cases share
    // one, which thus grows old. Without `on_braid`, all of pg_braid is off in it.
    Connection& open_session(const generator::Surroundings& around, bool on_braid);

private:
    Connection shared_;
    std::optional<Connection> own_;
};

void run_all(Connection& db, const generator::Statements& statements);

// Undoes those of the last settings that would hinder or slow a test's own queries.
void lift_restrictions(Connection& db);

// Any failure in `work`, an exception included, is reported with the description.
void run_described(const std::string& description, const std::function<void()>& work);

// How often workers took part in the unforced cases that allowed them. Any one case may be too quick to need them.
class WorkerShare {
public:
    void count(bool had_workers);
    void count_load(const generator::Surroundings& around, std::int64_t worker_rows);
    void check(const std::string& what) const;

private:
    int cases_ = 0;
    int with_workers_ = 0;
};
