// The benchmark server, and the database that one case runs in.
#pragma once

#include <memory>
#include <string>
#include <vector>

#include "bench/options.hpp"
#include "support/cluster.hpp"

namespace bench {

std::unique_ptr<support::Cluster> start_server(const Options& options);

// Replaces the previous case's database with one that holds pg_braid and the result of `setup`, vacuumed.
void make_database(const support::Cluster& cluster, const std::string& setup);
support::Connection open_session(const support::Cluster& cluster);

// The SET commands that turn every pg_braid feature off.
std::string stock_settings(support::Connection& session);

// The count and a hash of the rows in each partition of t.
std::vector<support::Row> target_fingerprint(support::Connection& session, const std::string& compared = "t");

}  // namespace bench
