#include "braid/policy/key_set.hpp"

#include <boost/test/unit_test.hpp>
#include <random>
#include <set>
#include <string>
#include <vector>

using braid::policy::KeySet;
using Result = KeySet::Result;

namespace {

struct OwnedSet {
    OwnedSet(size_t slot_count, size_t bytes) : slots(slot_count), storage(bytes) {}

    std::vector<uint32_t> slots;
    std::vector<char> storage;
    KeySet set{slots, storage};
};

}  // namespace

BOOST_AUTO_TEST_SUITE(key_set)

// Short keys of two letters are often prefixes of each other, and include the empty one.
BOOST_AUTO_TEST_CASE(a_key_is_present_only_if_it_was_added) {
    for (const size_t bytes : {100, 100'000}) {
        OwnedSet owned(256, bytes);
        std::set<std::string> added;
        std::mt19937 random(1);
        int refusals = 0;
        for (int step = 0; step < 5000; ++step) {
            std::string key(random() % 10, '\0');
            for (char& letter : key) letter = static_cast<char>(random() % 2);
            const Result result = owned.set.add(key);
            BOOST_TEST_REQUIRE((result == Result::Present) == added.contains(key));
            if (result == Result::Added) added.insert(key);
            refusals += result == Result::NoRoom ? 1 : 0;
        }
        BOOST_TEST(refusals > 0);
        BOOST_TEST((added.size() == owned.set.capacity()) == (bytes > 100));
    }
}

BOOST_AUTO_TEST_CASE(a_key_too_long_to_measure_is_refused) {
    OwnedSet owned(8, 200'000);
    BOOST_TEST((owned.set.add(std::string(65'536, 'a')) == Result::NoRoom));
    BOOST_TEST((owned.set.add(std::string(65'535, 'a')) == Result::Added));
    BOOST_TEST((owned.set.add(std::string(65'535, 'a')) == Result::Present));
}

BOOST_AUTO_TEST_SUITE_END()
