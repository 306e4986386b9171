#include <boost/test/unit_test.hpp>

#include "braid/policy/ramp.hpp"
#include "braid/policy/watermarks.hpp"

using braid::policy::Ramp;
using braid::policy::Watermarks;

BOOST_AUTO_TEST_SUITE(flow_control)

BOOST_AUTO_TEST_CASE(a_refusal_lasts_until_the_low_watermark) {
    Watermarks marks(100);
    BOOST_TEST(marks.admits(100));
    marks.add(100);
    BOOST_TEST(!marks.admits(1));
    BOOST_TEST(!marks.release(49));
    BOOST_TEST(!marks.admits(1));
    BOOST_TEST(marks.release(1));
    BOOST_TEST(marks.admits(50));
    BOOST_TEST(marks.peak() == 100U);
}

BOOST_AUTO_TEST_CASE(an_empty_buffer_is_never_throttled) {
    Watermarks marks(100);
    marks.throttle();
    BOOST_TEST(marks.admits(10));
}

BOOST_AUTO_TEST_CASE(workers_double_while_the_producer_stays_behind) {
    Ramp ramp(6);
    uint64_t behind = 0;
    for (const int wave : {1, 1, 2, 2, 0}) {
        BOOST_TEST(ramp.workers_to_add(behind + Ramp::kPatienceNs - 1) == 0);
        behind += Ramp::kPatienceNs;
        BOOST_TEST(ramp.workers_to_add(behind) == wave);
        ramp.launched(wave, behind);
    }
}

BOOST_AUTO_TEST_CASE(an_empty_pool_is_asked_less_often) {
    Ramp ramp(2);
    ramp.launched(0, 0);
    BOOST_TEST(ramp.workers_to_add(3 * Ramp::kPatienceNs) == 0);
    BOOST_TEST(ramp.workers_to_add(4 * Ramp::kPatienceNs) == 1);
}

BOOST_AUTO_TEST_SUITE_END()
