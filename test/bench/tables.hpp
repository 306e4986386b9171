// The SQL that makes the tables which most workloads share.
#pragma once

#include <cstdint>
#include <string>

namespace bench {

// 90% of the rows belong to partition 0.
std::string hot(std::int64_t rows);
// The rows of hot, spread evenly over a power of two of partitions.
std::string spread(const std::string& name, int partitions);
// One partition of t for each value that the query returns.
std::string partitions_for(const std::string& query);
std::string target_like(const std::string& source, int partitions = 32);

// The benchmark's own database as the foreign server `self`.
inline const std::string own_server = R"(
    CREATE EXTENSION postgres_fdw;
    DO $$ BEGIN EXECUTE format(
        'CREATE SERVER self FOREIGN DATA WRAPPER postgres_fdw OPTIONS (host %L, port %L, dbname %L, batch_size ''1000'')',
        current_setting('unix_socket_directories'), current_setting('port'), current_database()); END $$;
    CREATE USER MAPPING FOR CURRENT_USER SERVER self OPTIONS (user 'postgres');)";

}  // namespace bench
