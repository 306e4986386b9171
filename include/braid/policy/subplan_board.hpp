#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <span>

namespace braid::policy {

// One sub-plan of an Append, and its counter.
struct Subplan {
    int32_t most_participants;  // 1 for a sub-plan that is not partial, 0 for one that the leader has pruned
    bool is_partial;
    double divisible_cost;  // for one participant alone
    double private_cost;    // what each participant repeats before it can help, such as building a private hash table

    int32_t participants = 0;  // that have ever entered
    bool exhausted = false;
    bool is_block_scan = false;  // a parallel sequential scan of a heap, and nothing more
};

// What one participant knows of the sub-plans.
class SubplanView {
public:
    // False if this participant has pruned it.
    [[nodiscard]] virtual bool may_run(size_t subplan) const = 0;
    // The part of a started, partial sub-plan that nobody has taken yet, from 0 to 1.
    [[nodiscard]] virtual double share_left(size_t subplan) const = 0;

protected:
    ~SubplanView() = default;
};

// One participant's way through the sub-plans. Those are sorted: first the whole ones, then the partial ones, each
// from the largest down. The caller serialises all calls on one array.
class SubplanChooser {
public:
    enum class Start : uint8_t {
        // Work that cannot be divided goes first, so that the rest can even out the finish.
        Largest,
        // For a leader that must come back soon to read the workers' rows.
        Smallest,
    };

    explicit SubplanChooser(Start start = Start::Largest) : start_(start) {}

    // The previous choice has been run to its end. Returns nothing when this participant is of no more use.
    std::optional<size_t> next(std::span<Subplan> subplans, const SubplanView& view);

private:
    std::optional<size_t> next_unstarted(std::span<const Subplan> subplans, const SubplanView& view);

    Start start_;
    size_t passed_ = 0;
    std::optional<size_t> current_;
};

// When the last of some indivisible jobs ends, if each goes to the participant that is free first. `costs` fall, and
// `loads` has a zero for each participant.
double finishing_cost(std::span<const double> costs, std::span<double> loads);

}  // namespace braid::policy
