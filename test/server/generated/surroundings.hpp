// Makes up the session that a generated statement runs in: its past, its settings, its transaction and its role.
#pragma once

#include "generated/random.hpp"

#include <cstdint>
#include <string>
#include <vector>

namespace generator {

using Statements = std::vector<std::string>;

std::string script_of(const Statements& statements);

// May read and write every table, but is no superuser.
inline constexpr const char* loader_role = "generated_loader";

struct Surroundings {
    bool forced = false;
    int max_writers = 0;
    int workers_per_gather = 2;
    int worker_pool = 8;
    bool leader_participates = true;
    bool counts_on_workers = false;

    // What a used connection has behind it. Only the first kind can change stock's answers.
    Statements history;
    Statements earlier_loads;
    Statements failures;
    // Settings that must precede the transaction.
    Statements defaults;
    // What follows BEGIN. If there is any, the statement needs a transaction block.
    std::string modes;
    Statements settings;

    // Each is empty if the session does without it.
    std::string client_encoding;
    std::string temp_file_limit;
    // ROLE or SESSION AUTHORIZATION: how the session turns into loader_role.
    std::string become;

    std::string begin() const { return "BEGIN" + modes; }
    // These come straight before the statement, because they would hinder or slow its setup.
    Statements last_settings() const;
    std::string opening_script() const;

    bool allows_writing_workers() const;
    bool allows_reading_workers() const { return worker_pool > 0 && workers_per_gather > 0; }

    // An expression of type text that reads some state of the session.
    std::string session_value(Random& random) const;

    // Only a limit that stock keeps within is fair. Takes stock's SQLSTATE, and returns whether to run it again.
    bool lift_limit_that_caused(const std::string& sqlstate);
};

inline bool is_forced(std::uint64_t seed) { return seed % 2 == 1; }

// braid.force, in an otherwise plain session.
Surroundings forced_surroundings(Random& random);
// Anything that a user might have.
Surroundings unforced_surroundings(Random& random);
// Whether a short load gets workers depends on the machine's speed, so half of the unforced ones make sure of them.
Surroundings load_surroundings(Random& random, std::uint64_t seed);

}  // namespace generator
