#include "load_simulation.hpp"

#include <algorithm>
#include <bit>
#include <numeric>
#include <optional>
#include <queue>

namespace simulation {
namespace {

constexpr BatchId kBatchIds = 4096;

enum class Step { Join, AwaitStart, Produce, Place, Enqueue, CatchUp, Finish, Done };

struct Process {
    Step step = Step::Join;
    WriterId id = kLeader;
    Batch own{};
    int own_number = 0;
    bool own_is_unqueueable = false;
    std::optional<Batch> writing;
    uint64_t writing_ns = 0;
};

class Simulation {
public:
    Simulation(const Scenario& scenario, uint32_t seed)
        : scenario_(scenario), random_(seed), processes_(scenario.writers), process_of_(scenario.writers) {
        const DispatcherConfig config{scenario.routing, scenario.leader_role, scenario.lanes,
                                      kBatchIds,        scenario.cap_bytes,   kBatchBytes};
        memory_.resize(Dispatcher::size_for(config) / sizeof(uint64_t) + 1);
        dispatcher_ = Dispatcher::create(memory_.data(), config);
        access_ = scenario.access;
        access_.resize(scenario.lanes, Access::Shared);
        for (LaneId lane = 0; lane < scenario.lanes; ++lane) {
            dispatcher_->restrict_lane(lane, access_[lane]);
        }
        std::iota(free_ids_.begin(), free_ids_.end(), 0);
        inside_.resize(scenario.lanes);
        outcome_.deliveries.resize(scenario.batches);
        outcome_.write_ns.resize(scenario.writers);
        outcome_.batch_order.resize(scenario.lanes);
        processes_[0].step = Step::AwaitStart;
        for (int process = 0; process < scenario.writers; ++process) {
            runnable_.emplace(process == 0 ? 0 : random_() % (scenario.latest_join_ns + 1), process);
        }
    }

    Outcome run() {
        while (!runnable_.empty()) {
            const auto [now, process] = runnable_.top();
            runnable_.pop();
            outcome_.finished_at_ns = now;
            if (const std::optional<uint64_t> takes = advance(process)) {
                runnable_.emplace(now + *takes, process);
            }
            for (WriterSet woken = dispatcher_->take_wakeups(); woken != 0; woken &= woken - 1) {
                runnable_.emplace(now + jitter(5'000), process_of_[std::countr_zero(woken)]);
            }
        }
        outcome_.all_finished = std::ranges::all_of(processes_, [](const Process& p) { return p.step == Step::Done; });
        outcome_.rebalances = dispatcher_->rebalances();
        for (LaneId lane = 0; lane < scenario_.lanes; ++lane) {
            outcome_.writers.push_back(dispatcher_->lane(lane).writers);
        }
        return outcome_;
    }

private:
    using Delay = std::optional<uint64_t>;  // empty when the process sleeps or has ended

    uint64_t jitter(uint64_t ns) { return ns / 2 + random_() % (ns + 1); }
    bool chance(double share) { return std::uniform_real_distribution<>()(random_) < share; }

    Delay advance(int index) {
        Process& process = processes_[index];
        if (process.writing) {
            return end_write(process);
        }
        switch (process.step) {
            case Step::Join:
                process.id = dispatcher_->join();
                process_of_[process.id] = index;
                return go_to(process, Step::AwaitStart);
            case Step::AwaitStart:
                return await_start(process);
            case Step::Produce:
                return produce(process);
            case Step::Place:
                return place(process);
            case Step::Enqueue:
                dispatcher_->enqueue(process.own);
                return go_to(process, Step::CatchUp);
            case Step::CatchUp:
                if (const std::optional<Batch> batch = dispatcher_->claim(process.id, false)) {
                    return begin_write(process, *batch, number_of_[batch->id]);
                }
                return go_to(process, Step::Produce);
            case Step::Finish:
                if (process.id == kLeader ? dispatcher_->everything_written() : dispatcher_->nothing_left_to_claim()) {
                    return go_to(process, Step::Done);
                }
                return work_or_sleep(process);
            case Step::Done:
                break;
        }
        return std::nullopt;
    }

    static Delay go_to(Process& process, Step step, uint64_t after_ns = 0) {
        process.step = step;
        return after_ns;
    }

    Delay await_start(Process& process) {
        const bool together = scenario_.routing == Routing::Pinned || scenario_.leader_role == LeaderRole::Abstain;
        if (together && dispatcher_->writers() < scenario_.writers) {
            return work_or_sleep(process);
        }
        const bool produces =
            (process.id == kLeader || scenario_.every_writer_produces) && dispatcher_->start_producing();
        return go_to(process, produces ? Step::Produce : Step::Finish);
    }

    Delay produce(Process& process) {
        if (produced_ == scenario_.batches) {
            dispatcher_->stop_producing();
            return go_to(process, Step::Finish);
        }
        process.own_number = produced_++;
        process.own = {scenario_.lane_of(process.own_number, random_), kBatchBytes, kBatchBytes, 1};
        process.own_is_unqueueable = chance(scenario_.unqueueable_share);
        return go_to(process, Step::Place, jitter(scenario_.produce_ns));
    }

    Delay place(Process& process) {
        Placement placement = Placement::Blocked;
        if (!process.own_is_unqueueable) {
            placement = dispatcher_->place(process.id, process.own, [&] { return allocate(process.own_number); });
        } else if (dispatcher_->try_enter(process.id, process.own.lane)) {
            placement = Placement::Write;
        }
        if (placement == Placement::Write) {
            process.step = Step::CatchUp;
            return begin_write(process, process.own, process.own_number);
        }
        return placement == Placement::Queue ? go_to(process, Step::Enqueue, jitter(2'000)) : work_or_sleep(process);
    }

    std::optional<BatchId> allocate(int number) {
        if (free_ids_.size() < kBatchIds && chance(scenario_.allocation_failure_share)) {
            return std::nullopt;
        }
        const BatchId id = free_ids_.back();
        free_ids_.pop_back();
        number_of_[id] = number;
        outcome_.peak_bytes = std::max<uint64_t>(outcome_.peak_bytes, (kBatchIds - free_ids_.size()) * kBatchBytes);
        return id;
    }

    Delay work_or_sleep(Process& process) {
        if (const std::optional<Batch> batch = dispatcher_->claim(process.id, true)) {
            return begin_write(process, *batch, number_of_[batch->id]);
        }
        dispatcher_->sleep(process.id);
        return std::nullopt;
    }

    Delay begin_write(Process& process, const Batch& batch, int number) {
        const WriterSet inside = inside_[batch.lane] |= only(process.id);
        const bool must_be_alone = access_[batch.lane] == Access::OneWriter ||
                                   (access_[batch.lane] == Access::LeaderAlone && (inside & only(kLeader)) != 0);
        outcome_.access_kept = outcome_.access_kept && (!must_be_alone || std::has_single_bit(inside));
        ++outcome_.deliveries[number];
        outcome_.batch_order[batch.lane].push_back(number);
        process.writing = batch;
        process.writing_ns = jitter(scenario_.write_ns);
        return process.writing_ns;
    }

    Delay end_write(Process& process) {
        const Batch batch = process.writing.value_or(Batch{});
        process.writing.reset();
        inside_[batch.lane] &= ~only(process.id);
        if (batch.id != Batch::kUnqueued) {
            free_ids_.push_back(batch.id);
        }
        outcome_.write_ns[process.id] += process.writing_ns;
        dispatcher_->finish(process.id, batch, process.writing_ns);
        return 0;
    }

    using Event = std::pair<uint64_t, int>;

    const Scenario& scenario_;
    std::mt19937 random_;
    std::vector<Process> processes_;
    std::vector<int> process_of_;
    std::vector<uint64_t> memory_;
    Dispatcher* dispatcher_;
    std::vector<Access> access_;
    std::vector<WriterSet> inside_;
    std::vector<BatchId> free_ids_ = std::vector<BatchId>(kBatchIds);
    std::vector<int> number_of_ = std::vector<int>(kBatchIds);
    std::priority_queue<Event, std::vector<Event>, std::greater<>> runnable_;
    int produced_ = 0;
    Outcome outcome_;
};

}  // namespace

Outcome simulate(const Scenario& scenario, uint32_t seed) { return Simulation(scenario, seed).run(); }

}  // namespace simulation
