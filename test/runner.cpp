// The main() of the test programs. Run one test with --run_test=SUITE/NAME, and list them with --list_content.
#define BOOST_TEST_MODULE pg_braid
#include <boost/test/included/unit_test.hpp>
