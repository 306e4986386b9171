#include "braid/policy/line_runs.hpp"

#include <boost/test/unit_test.hpp>
#include <random>
#include <vector>

using namespace braid::policy;

namespace {

std::vector<uint8_t> encoded(const std::vector<StoredRow>& rows) {
    std::vector<uint8_t> bytes(rows.size() * kMostLineRunBytesPerRow);
    bytes.resize(encode_line_runs(rows, bytes));
    return bytes;
}

}  // namespace

BOOST_AUTO_TEST_SUITE(line_runs)

BOOST_AUTO_TEST_CASE(every_row_gives_its_line_and_no_other_place_gives_one) {
    std::mt19937_64 random(1);
    for (int round = 0; round < 200; ++round) {
        std::vector<StoredRow> rows;
        uint64_t line = random() % (uint64_t{1} << 39);
        uint32_t block = 4'000'000'000;
        uint16_t offset = 1;
        for (int count = 1 + static_cast<int>(random() % 300); count > 0; --count) {
            line += random() % 3 == 0 ? 1 + random() % 100'000 : 1 + round % 3;
            if (random() % 20 == 0) block -= 1 + random() % 1000;
            offset += random() % 10 == 0 ? 2 : 1;
            rows.push_back(StoredRow::at(block, offset, line));
        }
        const std::vector<uint8_t> bytes = encoded(rows);
        for (const StoredRow& row : rows)
            BOOST_TEST_REQUIRE(find_in_line_runs(bytes, row.block, row.offset).value_or(0) == row.line());
        BOOST_TEST(!find_in_line_runs(bytes, rows[0].block, rows[0].offset - 1));
        BOOST_TEST(!find_in_line_runs(bytes, block, offset + 1));
        BOOST_TEST(!find_in_line_runs(bytes, 7, offset));
    }
}

BOOST_AUTO_TEST_CASE(page_of_consecutive_lines_takes_a_few_bytes) {
    std::vector<StoredRow> rows;
    for (uint16_t offset = 1; offset <= 200; ++offset)
        rows.push_back(StoredRow::at(70'000, offset, 9'000'000 + offset));
    BOOST_TEST(encoded(rows).size() <= 13U);
}

BOOST_AUTO_TEST_CASE(largest_row_fits_its_allowance) {
    const std::vector<StoredRow> rows{StoredRow::at(UINT32_MAX, UINT16_MAX, (uint64_t{1} << 48) - 1)};
    BOOST_TEST(find_in_line_runs(encoded(rows), UINT32_MAX, UINT16_MAX).value_or(0) == rows[0].line());
}

BOOST_AUTO_TEST_SUITE_END()
