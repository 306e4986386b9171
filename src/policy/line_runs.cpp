// For each stretch of rows in a page: its block, its first offset and its length, and then steps from line to line. A
// step is twice the distance, plus one if the number of times that it is taken follows. Numbers have seven bits a byte.

#include "braid/policy/line_runs.hpp"

#include <cassert>

namespace braid::policy {
namespace {

constexpr uint8_t kMore = 0x80;

void put(uint64_t number, uint8_t*& out) {
    for (; number >= kMore; number >>= 7) {
        *out++ = static_cast<uint8_t>(number) | kMore;
    }
    *out++ = static_cast<uint8_t>(number);
}

uint64_t take(const uint8_t*& in) {
    uint64_t number = 0;
    for (int shift = 0;; shift += 7) {
        number |= static_cast<uint64_t>(*in & (kMore - 1)) << shift;
        if ((*in++ & kMore) == 0) {
            return number;
        }
    }
}

size_t length_of_stretch(std::span<const StoredRow> rows) {
    size_t length = 1;
    while (length < rows.size() && rows[length].block == rows[0].block &&
           rows[length].offset == rows[0].offset + length) {
        ++length;
    }
    return length;
}

}  // namespace

size_t encode_line_runs(std::span<const StoredRow> rows, std::span<uint8_t> out) {
    assert(out.size() >= rows.size() * kMostLineRunBytesPerRow);
    uint8_t* end = out.data();
    for (uint64_t line = 0; !rows.empty();) {
        const size_t length = length_of_stretch(rows);
        put(rows[0].block, end);
        put(rows[0].offset, end);
        put(length, end);
        for (size_t done = 0; done < length;) {
            assert(rows[done].line() >= line);
            const uint64_t distance = rows[done].line() - line;
            const size_t first = done;
            for (; done < length && rows[done].line() - line == distance; ++done) {
                line += distance;
            }
            put(2 * distance + (done - first > 1 ? 1 : 0), end);
            if (done - first > 1) {
                put(done - first, end);
            }
        }
        rows = rows.subspan(length);
    }
    return static_cast<size_t>(end - out.data());
}

std::optional<uint64_t> find_in_line_runs(std::span<const uint8_t> runs, uint32_t block, uint16_t offset) {
    uint64_t line = 0;
    for (const uint8_t* in = runs.data(); in != runs.data() + runs.size();) {
        const bool is_in_block = take(in) == block;
        uint64_t next = take(in);
        for (const uint64_t end = next + take(in); next < end;) {
            const uint64_t step = take(in);
            const uint64_t times = step % 2 == 1 ? take(in) : 1;
            if (is_in_block && offset >= next && offset < next + times) {
                return line + (offset - next + 1) * (step / 2);
            }
            line += times * (step / 2);
            next += times;
        }
    }
    return std::nullopt;
}

}  // namespace braid::policy
