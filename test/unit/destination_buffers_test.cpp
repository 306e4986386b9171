#include "braid/buffer/destination_buffers.hpp"

#include <boost/test/unit_test.hpp>
#include <cstring>
#include <random>
#include <string>
#include <vector>

using namespace braid::buffer;

BOOST_AUTO_TEST_SUITE(destination_buffers)

BOOST_AUTO_TEST_CASE(rows_come_out_whole_and_in_order_within_the_block) {
    constexpr size_t kBlockBytes = size_t{256} * 1024;
    std::mt19937 random(1);
    std::vector<char> block(kBlockBytes);
    std::vector<Pending> destinations(300);
    std::vector<std::string> expected(destinations.size());
    DestinationBuffers buffers(block, destinations);
    int resets = 0;

    const auto send = [&](size_t destination) {
        std::vector<char> flat(buffers[destination].flat_size());
        buffers[destination].flatten_into(flat.data());
        auto* segment = reinterpret_cast<Segment*>(flat.data());
        BOOST_TEST_REQUIRE((std::string(segment->rows(), segment->used) == expected[destination]));
        expected[destination].clear();
        buffers[destination].clear();
    };
    for (int row = 0; row < 20'000; ++row) {
        const size_t destination = random() % 2 == 0 ? 0 : random() % destinations.size();
        const uint32_t size = 8 * (1 + random() % (random() % 100 == 0 ? 4000 : 20));
        char* place = buffers.append(destination, size, size);
        if (place == nullptr) {
            for (size_t each = 0; each < destinations.size(); ++each) {
                send(each);
            }
            buffers.reset();
            ++resets;
            place = buffers.append(destination, size, size);
        }
        std::memset(place, row, size);
        expected[destination].append(size, static_cast<char>(row));
        if (buffers[destination].weight > 8192) {
            send(destination);
        }
    }
    BOOST_TEST(resets > 0);
    BOOST_TEST(buffers.peak_bytes() <= kBlockBytes);
}

BOOST_AUTO_TEST_SUITE_END()
