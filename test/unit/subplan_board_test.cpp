#include "braid/policy/subplan_board.hpp"

#include <algorithm>
#include <boost/test/unit_test.hpp>
#include <functional>
#include <iostream>
#include <random>
#include <vector>

using namespace braid::policy;

namespace {

using Subplans = std::vector<Subplan>;
using Counters = std::vector<int>;
using Choice = std::optional<size_t>;
using Start = SubplanChooser::Start;

constexpr int kUncapped = 1000;

Subplan whole(double cost) { return {1, false, cost, 0}; }
Subplan partial(double cost, double private_cost = 0, int most = kUncapped) { return {most, true, cost, private_cost}; }

Counters counters_of(const Subplans& subplans) {
    Counters counters;
    for (const Subplan& subplan : subplans) counters.push_back(subplan.participants);
    return counters;
}

struct Progress final : SubplanView {
    explicit Progress(const Subplans& subplans) : pruned(subplans.size()) {
        for (const Subplan& subplan : subplans) total.push_back(subplan.divisible_cost);
        left = total;
    }
    [[nodiscard]] bool may_run(size_t subplan) const override { return !pruned[subplan]; }
    [[nodiscard]] double share_left(size_t subplan) const override { return left[subplan] / total[subplan]; }

    std::vector<double> total;
    std::vector<double> left;
    std::vector<bool> pruned;
};

// Gives a participant its next sub-plan, once it has finished the previous one. Participant 0 is the leader.
using Rule = std::function<Choice(size_t participant, Choice finished)>;

// In each tick, every participant does one unit of its private work, or else of its sub-plan's.
int finishing_time(const Subplans& subplans, Progress& progress, size_t participants, const Rule& rule) {
    struct Participant {
        Choice at;
        double preparing = 0;
        bool has_quit = false;
    };
    std::vector<Participant> crew(participants);
    for (int tick = 0;; ++tick) {
        bool anyone_worked = false;
        for (size_t i = 0; i < crew.size(); ++i) {
            Participant& one = crew[i];
            while (!one.has_quit && (!one.at || (one.preparing <= 0 && progress.left[*one.at] <= 0))) {
                one.at = rule(i, one.at);
                one.has_quit = !one.at;
                // A join whose outer side is empty skips its inner side.
                one.preparing = one.at && progress.left[*one.at] > 0 ? subplans[*one.at].private_cost : 0;
            }
            if (!one.at) continue;
            (one.preparing > 0 ? one.preparing : progress.left[*one.at]) -= 1;
            anyone_worked = true;
        }
        if (!anyone_worked) return tick;
    }
}

// Checks the board's promises at every choice.
int time_on_the_board(Subplans subplans, size_t participants) {
    Progress progress(subplans);
    std::vector<SubplanChooser> choosers(participants);
    const int time = finishing_time(subplans, progress, participants, [&](size_t participant, Choice /*finished*/) {
        Counters expected = counters_of(subplans);
        const Choice choice = choosers[participant].next(subplans, progress);
        if (choice) {
            const Subplan& chosen = subplans[*choice];
            const int inside = expected[*choice]++;
            BOOST_REQUIRE(inside < chosen.most_participants);
            const bool is_late = inside > 0 && progress.share_left(*choice) < 0.95;
            BOOST_REQUIRE(!is_late || progress.left[*choice] / inside > chosen.private_cost - 1e-6);
        }
        BOOST_REQUIRE(counters_of(subplans) == expected);
        return choice;
    });
    BOOST_REQUIRE(std::ranges::max(progress.left) <= 0);
    for (const Subplan& subplan : subplans) BOOST_REQUIRE(subplan.is_partial || subplan.participants == 1);
    return time;
}

// The server's rule. Workers share a cursor that wraps round to the first partial sub-plan, and the leader goes
// backwards from the last. A whole sub-plan closes when it is entered, and a partial one when someone finishes it.
int time_on_stock(const Subplans& subplans, size_t participants) {
    Progress progress(subplans);
    const size_t count = subplans.size();
    std::vector<bool> closed(count);
    size_t cursor = 0;
    return finishing_time(subplans, progress, participants, [&](size_t participant, Choice finished) -> Choice {
        if (finished) closed[*finished] = true;
        for (size_t step = 0; step < count; ++step) {
            const size_t i = participant == 0 ? count - 1 - step : (cursor + step) % count;
            if (closed[i]) continue;
            if (participant != 0) cursor = i + 1;
            closed[i] = !subplans[i].is_partial;
            return i;
        }
        return std::nullopt;
    });
}

struct Mix {
    const char* name;
    unsigned whole_percent;
    bool has_private_work;
    bool has_caps = false;
};

// One to three sub-plans for each participant, in the planner's order.
Subplans generate(const Mix& mix, size_t participants, std::mt19937& random) {
    Subplans subplans(participants + random() % (2 * participants + 1));
    for (Subplan& subplan : subplans) {
        const auto cost = static_cast<double>(20 + random() % 200);
        const auto private_cost = static_cast<double>(mix.has_private_work ? random() % 100 : 0);
        const int most = mix.has_caps ? static_cast<int>(1 + random() % 4) : kUncapped;
        subplan = random() % 100 < mix.whole_percent ? whole(cost) : partial(cost, private_cost, most);
    }
    std::ranges::stable_sort(subplans, {}, [](const Subplan& subplan) {
        return std::tuple(subplan.is_partial, -subplan.private_cost, -subplan.divisible_cost);
    });
    return subplans;
}

}  // namespace

BOOST_AUTO_TEST_SUITE(subplan_board)

BOOST_AUTO_TEST_CASE(five_participants_end_as_one_three_one) {
    Subplans subplans{whole(10), partial(1000, 0, 3), whole(10)};
    const Progress progress(subplans);
    std::vector<SubplanChooser> choosers(5);
    for (SubplanChooser& chooser : choosers) BOOST_TEST(chooser.next(subplans, progress).has_value());
    BOOST_TEST(counters_of(subplans) == (Counters{1, 3, 1}));
    for (SubplanChooser& chooser : choosers) BOOST_TEST(!chooser.next(subplans, progress).has_value());
    BOOST_TEST(counters_of(subplans) == (Counters{1, 3, 1}));
}

BOOST_AUTO_TEST_CASE(a_lone_participant_runs_all_that_is_not_pruned_from_either_end) {
    for (const Start start : {Start::Largest, Start::Smallest}) {
        Subplans subplans{whole(9), whole(8), partial(7, 0, 0), partial(6), partial(5)};
        Progress progress(subplans);
        progress.pruned[1] = true;
        SubplanChooser chooser(start);
        std::vector<size_t> order;
        while (const Choice choice = chooser.next(subplans, progress)) order.push_back(*choice);
        if (start == Start::Smallest) std::ranges::reverse(order);
        BOOST_TEST(order == (std::vector<size_t>{0, 3, 4}));
    }
}

BOOST_AUTO_TEST_CASE(a_newcomer_joins_only_if_it_would_be_ready_in_time) {
    const auto joins = [](double private_cost, double left) {
        Subplans subplans{partial(1000, private_cost)};
        Progress progress(subplans);
        SubplanChooser().next(subplans, progress);
        progress.left[0] = left;
        return SubplanChooser().next(subplans, progress).has_value();
    };
    BOOST_TEST(joins(300, 400));
    BOOST_TEST(!joins(300, 200));
    BOOST_TEST(joins(0, 1));
    BOOST_TEST(!joins(0, 0));
    BOOST_TEST(joins(5000, 1000), "the first participant is not ready either");
}

BOOST_AUTO_TEST_CASE(the_leader_takes_large_whole_work_first) {
    const Subplans uneven{whole(200), whole(200), whole(100), whole(100)};
    BOOST_TEST(time_on_stock(uneven, 2) == 400);
    BOOST_TEST(time_on_the_board(uneven, 2) == 300);
    const Subplans mixed{whole(100), whole(100), partial(100)};
    BOOST_TEST(time_on_stock(mixed, 2) == 200);
    BOOST_TEST(time_on_the_board(mixed, 2) == 150);

    std::vector<double> loads(2);
    BOOST_TEST(finishing_cost(std::vector<double>{200, 200, 100, 100}, loads) == 300);
}

BOOST_AUTO_TEST_CASE(capped_subplans_are_finished_within_their_caps) {
    std::mt19937 random(1);
    for (int round = 0; round < 100; ++round) {
        const size_t participants = 1 + random() % 12;
        const Subplans subplans = generate({"capped", 30, true, true}, 1 + random() % 6, random);
        BOOST_TEST(time_on_the_board(subplans, participants) > 0);
    }
}

BOOST_AUTO_TEST_CASE(simulated_finishing_times_are_no_worse_than_stocks) {
    constexpr int kRounds = 20;
    std::cout << "Mean simulated finishing time, stock / BraidAppend, for 2, 4, 16 and 64 participants\n";
    for (const Mix& mix : {Mix{"Partial", 0, false}, Mix{"Non-partial", 100, false}, Mix{"Half of each", 50, false},
                           Mix{"Partial, with private work", 0, true}}) {
        std::cout << "| " << mix.name << " |";
        for (const size_t participants : {2, 4, 16, 64}) {
            std::mt19937 random(participants);
            int stock = 0;
            int board = 0;
            for (int round = 0; round < kRounds; ++round) {
                const Subplans subplans = generate(mix, participants, random);
                stock += time_on_stock(subplans, participants);
                board += time_on_the_board(subplans, participants);
            }
            std::cout << ' ' << stock / kRounds << " / " << board / kRounds << " |";
            BOOST_TEST(board <= stock * 1.03, mix.name << ", " << participants << " participants");
        }
        std::cout << '\n';
    }
}

BOOST_AUTO_TEST_SUITE_END()
