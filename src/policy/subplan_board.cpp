#include "braid/policy/subplan_board.hpp"

#include <algorithm>
#include <cassert>

namespace braid::policy {
namespace {

// A join reads its first outer rows before it builds its inner side.
constexpr double kUntouchedShare = 0.95;

// How long after those inside a newcomer would be ready. While they are still preparing, one that has only just
// started is level with them, and any other is taken to be half-way behind.
double lateness(const Subplan& subplan, double share_left, bool is_first_choice) {
    if (share_left < kUntouchedShare) {
        return subplan.private_cost;
    }
    return is_first_choice ? 0 : subplan.private_cost / 2;
}

// The one where those inside have the most left to do, provided that they would not be done before a newcomer is ready.
std::optional<size_t> best_to_join(std::span<const Subplan> subplans, const SubplanView& view, bool is_first_choice) {
    std::optional<size_t> best;
    double best_gain = 0;
    for (size_t i = 0; i < subplans.size(); ++i) {
        const Subplan& subplan = subplans[i];
        if (subplan.exhausted || subplan.participants >= subplan.most_participants || !view.may_run(i)) {
            continue;
        }
        const double share = view.share_left(i);
        const double gain =
            subplan.divisible_cost * share / subplan.participants - lateness(subplan, share, is_first_choice);
        if (gain > best_gain) {
            best = i;
            best_gain = gain;
        }
    }
    return best;
}

}  // namespace

std::optional<size_t> SubplanChooser::next(std::span<Subplan> subplans, const SubplanView& view) {
    const bool is_first_choice = passed_ == 0 && !current_;
    if (current_) {
        subplans[*current_].exhausted = true;
    }
    current_ = next_unstarted(subplans, view);
    if (!current_) {
        current_ = best_to_join(subplans, view, is_first_choice);
    }
    if (current_) {
        assert(!subplans[*current_].exhausted &&
               subplans[*current_].participants < subplans[*current_].most_participants);
        ++subplans[*current_].participants;
    }
    return current_;
}

// Counters never go down, so what has been passed need not be looked at again.
std::optional<size_t> SubplanChooser::next_unstarted(std::span<const Subplan> subplans, const SubplanView& view) {
    for (; passed_ < subplans.size(); ++passed_) {
        const size_t i = start_ == Start::Largest ? passed_ : subplans.size() - 1 - passed_;
        if (subplans[i].participants == 0 && subplans[i].most_participants > 0 && view.may_run(i)) {
            return i;
        }
    }
    return std::nullopt;
}

double finishing_cost(std::span<const double> costs, std::span<double> loads) {
    assert(!loads.empty());
    for (const double cost : costs) {
        *std::ranges::min_element(loads) += cost;
    }
    return std::ranges::max(loads);
}

}  // namespace braid::policy
