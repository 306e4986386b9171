// Tests that need real servers. Run one with --run_test=SUITE/NAME, and list them with --list_content.
#define BOOST_TEST_MODULE server
#include <boost/test/included/unit_test.hpp>
