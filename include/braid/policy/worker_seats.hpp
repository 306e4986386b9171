#pragma once

#include <cstdint>
#include <span>

namespace braid::policy {

// Shares a limited number of backfill workers, the seats, among jobs. Every job's first worker comes before any job's
// second, and so on. With more jobs than seats, first workers take turns. Times are in microseconds.
struct SeatClaim {
    int64_t job;
    bool is_waiting;  // a request for a worker, as opposed to a worker
    int64_t since;    // among requests, only the order matters
};

constexpr int64_t kSeatTurn = 2'000'000;

// How many workers of the same job come before this claim.
int rank_in_job(std::span<const SeatClaim> claims, const SeatClaim& claim);

bool keeps_seat(std::span<const SeatClaim> claims, const SeatClaim& worker, int seats, int64_t now);

// The request to serve now. Null if there is none, or no free seat.
SeatClaim* next_to_seat(std::span<SeatClaim> claims, int seats);

}  // namespace braid::policy
