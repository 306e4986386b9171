#include "braid/policy/worker_seats.hpp"

#include <boost/test/unit_test.hpp>
#include <string>
#include <vector>

using namespace braid::policy;

namespace {

// A letter for each claim, which names its job. Capitals are workers, oldest first, and the others wait.
std::vector<SeatClaim> claims_of(const std::string& letters) {
    std::vector<SeatClaim> claims;
    for (const char letter : letters) {
        claims.push_back({std::tolower(letter), std::islower(letter) != 0, static_cast<int64_t>(claims.size())});
    }
    return claims;
}

std::string staying(const std::string& letters, int seats, int64_t now = 100) {
    const std::vector<SeatClaim> claims = claims_of(letters);
    std::string kept;
    for (size_t i = 0; i < claims.size(); ++i) {
        if (!claims[i].is_waiting && keeps_seat(claims, claims[i], seats, now)) kept += letters[i];
    }
    return kept;
}

char next(const std::string& letters, int seats) {
    std::vector<SeatClaim> claims = claims_of(letters);
    const SeatClaim* claim = next_to_seat(claims, seats);
    return claim != nullptr ? static_cast<char>(claim->job) : '-';
}

}  // namespace

BOOST_AUTO_TEST_SUITE(worker_seats)

BOOST_AUTO_TEST_CASE(job_with_more_workers_makes_room_for_one_with_fewer) {
    BOOST_TEST(staying("AAAAb", 4) == "AAA");
    BOOST_TEST(staying("AAABba", 4) == "AAB");
    BOOST_TEST(staying("AABBab", 4) == "AABB");
    BOOST_TEST(staying("AABa", 3) == "AAB");
}

BOOST_AUTO_TEST_CASE(workers_past_the_limit_leave) {
    BOOST_TEST(staying("AABBC", 3) == "ABC");
    BOOST_TEST(staying("AB", 0).empty());
}

BOOST_AUTO_TEST_CASE(more_jobs_than_seats_take_turns) {
    BOOST_TEST(staying("ABc", 2) == "AB");
    BOOST_TEST(staying("ABc", 2, 2 * kSeatTurn) == "B");
    BOOST_TEST(staying("ABa", 2, 2 * kSeatTurn) == "AB");
}

BOOST_AUTO_TEST_CASE(free_seat_goes_to_the_job_with_fewest_workers_that_asked_first) {
    BOOST_TEST(next("AABabcd", 4) == 'c');
    BOOST_TEST(next("AABab", 4) == 'b');
    BOOST_TEST(next("AABc", 3) == '-');
}

BOOST_AUTO_TEST_SUITE_END()
