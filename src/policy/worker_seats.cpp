#include "braid/policy/worker_seats.hpp"

#include <algorithm>
#include <cassert>
#include <tuple>

namespace braid::policy {
namespace {

auto place_of(std::span<const SeatClaim> claims, const SeatClaim& claim) {
    return std::tuple(rank_in_job(claims, claim), claim.is_waiting, claim.since);
}

}  // namespace

int rank_in_job(std::span<const SeatClaim> claims, const SeatClaim& claim) {
    return static_cast<int>(std::ranges::count_if(claims, [&](const SeatClaim& other) {
        return other.job == claim.job && !other.is_waiting && (claim.is_waiting || other.since < claim.since);
    }));
}

bool keeps_seat(std::span<const SeatClaim> claims, const SeatClaim& worker, int seats, int64_t now) {
    assert(!worker.is_waiting);
    const auto own_place = place_of(claims, worker);
    int ahead = 0;
    int jobs = 0;
    for (const SeatClaim& other : claims) {
        const auto place = place_of(claims, other);
        ahead += place < own_place ? 1 : 0;
        jobs += std::get<0>(place) == 0 ? 1 : 0;
    }
    // Those who have sat longest make room, one for each job that has no seat.
    const bool has_had_turn = ahead < jobs - seats && now - worker.since >= kSeatTurn;
    return ahead < seats && !has_had_turn;
}

SeatClaim* next_to_seat(std::span<SeatClaim> claims, int seats) {
    SeatClaim* next = nullptr;
    for (SeatClaim& claim : claims) {
        if (!claim.is_waiting) {
            --seats;
        } else if (next == nullptr || place_of(claims, claim) < place_of(claims, *next)) {
            next = &claim;
        }
    }
    return seats > 0 ? next : nullptr;
}

}  // namespace braid::policy
