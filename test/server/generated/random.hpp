// The random choices of the generated tests.
#pragma once

#include <cstdint>
#include <iterator>
#include <random>
#include <utility>
#include <vector>

namespace generator {

// The standard distributions and std::shuffle differ between libraries, and a seed must mean the same everywhere.
// For the same reason, never draw twice in one expression: the order of evaluation is the compiler's choice.
class Random {
public:
    explicit Random(std::uint64_t seed) : engine_(seed) {}

    int between(int low, int high) { return low + static_cast<int>(engine_() % static_cast<unsigned>(high - low + 1)); }
    bool percent(int chance) { return between(1, 100) <= chance; }

    template <typename Choices>
    auto pick(const Choices& choices) {
        return std::data(choices)[between(0, static_cast<int>(std::size(choices)) - 1)];
    }
    template <typename Choice>
    Choice pick(std::initializer_list<Choice> choices) {
        return pick<std::initializer_list<Choice>>(choices);
    }

    template <typename Item>
    void shuffle(std::vector<Item>& items) {
        for (int last = static_cast<int>(items.size()) - 1; last > 0; --last)
            std::swap(items.begin()[last], items.begin()[between(0, last)]);
    }

private:
    std::mt19937_64 engine_;
};

}  // namespace generator
