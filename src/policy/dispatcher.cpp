// The dispatcher's queues: who may enter a lane, what a writer takes next, and who must be woken.

#include "braid/policy/dispatcher.hpp"

#include <bit>
#include <cassert>
#include <memory>
#include <new>
#include <utility>

namespace braid::policy {
namespace {

// Less than this is left to its owners: opening a table in another process would cost more than it saves.
constexpr uint64_t kBatchesWorthHelping = 16;

}  // namespace

size_t Dispatcher::size_for(const DispatcherConfig& config) {
    return sizeof(Dispatcher) + config.lanes * (sizeof(Lane) + sizeof(WriterSet)) +
           ready_words(config.lanes) * sizeof(uint64_t) + config.batch_ids * sizeof(Link);
}

Dispatcher* Dispatcher::create(void* memory, const DispatcherConfig& config) {
    auto* dispatcher = new (memory) Dispatcher(config);
    std::uninitialized_value_construct_n(dispatcher->lanes(), config.lanes);
    std::uninitialized_value_construct_n(dispatcher->owners(), config.lanes + ready_words(config.lanes));
    return dispatcher;
}

WriterId Dispatcher::join() {
    assert(writers_ < kMaxWriters);
    const WriterId writer = writers_++;
    deal_lanes_again();
    wake_everyone();
    return writer;
}

bool Dispatcher::start_producing() {
    if (source_ended()) {
        return false;
    }
    ++producers_;
    return true;
}

void Dispatcher::stop_producing() {
    assert(producers_ > 0);
    --producers_;
    some_producer_ended_ = true;
    wake_everyone();
}

// A writer that loses the processor in mid-batch would later put old rows among new ones. So others stay out once
// they have got one batch each ahead of it, and rows that arrive in order stay clustered.
bool Dispatcher::has_straggler(const Lane& lane) const {
    for (WriterSet inside = lane.inside; inside != 0; inside &= inside - 1) {
        if (lane.entries - entered_as_[std::countr_zero(inside)] > static_cast<uint64_t>(writers_)) {
            return true;
        }
    }
    return false;
}

bool Dispatcher::has_room(const Lane& lane, WriterId writer) const {
    const bool leader_is_involved = ((lane.inside | only(writer)) & only(kLeader)) != 0;
    const bool shares = lane.access == Access::Shared || (lane.access == Access::LeaderAlone && !leader_is_involved);
    return lane.inside == 0 || (shares && !has_straggler(lane));
}

void Dispatcher::enter(WriterId writer, Lane& lane) {
    assert(writer < writers_ && (lane.inside & only(writer)) == 0 && has_room(lane, writer));
    lane.inside |= only(writer);
    entered_as_[writer] = lane.entries++;
}

bool Dispatcher::try_enter(WriterId writer, LaneId id) {
    Lane& lane = lanes()[id];
    if (lane.head != Batch::kUnqueued || !has_room(lane, writer)) {
        lane.awaited = true;
        return false;
    }
    enter(writer, lane);
    return true;
}

void Dispatcher::enqueue(const Batch& batch) {
    assert(batch.id >= 0 && batch.id < config_.batch_ids && !source_ended());
    Lane& lane = lanes()[batch.lane];
    links()[batch.id] = {batch, Batch::kUnqueued};
    (lane.head == Batch::kUnqueued ? lane.head : links()[lane.tail].next) = batch.id;
    lane.tail = batch.id;
    lane.queued_weight += batch.weight;
    queued_weight_ += batch.weight;
    ready()[batch.lane / 64] |= uint64_t{1} << (batch.lane % 64);

    widen_if_backed_up(batch.lane);
    wakeups_ |= help_is_wanted() ? sleeping_ : sleeping_ & owners()[batch.lane];
}

bool Dispatcher::help_is_wanted() const {
    return config_.routing != Routing::Pinned &&
           (watermarks_.throttled() || queued_weight_ >= kBatchesWorthHelping * config_.batch_weight);
}

// Calls `visit` on lanes that have a queue, starting near `from`, until it returns true.
template <typename Visit>
void Dispatcher::visit_ready_lanes(LaneId from, Visit visit) {
    const size_t words = ready_words(config_.lanes);
    for (size_t step = 0; step < words; ++step) {
        const size_t word = (from / 64 + step) % words;
        for (uint64_t bits = std::rotr(ready()[word], from % 64); bits != 0; bits &= bits - 1) {
            if (visit(static_cast<LaneId>(word * 64 + (std::countr_zero(bits) + from) % 64))) {
                return;
            }
        }
    }
}

std::optional<Batch> Dispatcher::claim(WriterId writer, bool idle) {
    if (queued_weight_ == 0) {
        return std::nullopt;
    }
    std::optional<LaneId> chosen;
    visit_ready_lanes(last_claimed_[writer] + 1, [&](LaneId id) {
        if ((owners()[id] & only(writer)) != 0 && has_room(lanes()[id], writer)) {
            chosen = id;
        }
        return chosen.has_value();
    });

    const bool abstains = writer == kLeader && config_.leader_role == LeaderRole::Abstain;
    if (!chosen && idle && !abstains && help_is_wanted()) {
        uint64_t fullest = 0;
        visit_ready_lanes(0, [&](LaneId id) {
            if (lanes()[id].queued_weight > fullest && has_room(lanes()[id], writer)) {
                fullest = lanes()[id].queued_weight;
                chosen = id;
            }
            return false;
        });
    }
    return chosen ? std::optional(dequeue(writer, *chosen)) : std::nullopt;
}

Batch Dispatcher::dequeue(WriterId writer, LaneId id) {
    Lane& lane = lanes()[id];
    assert(lane.head != Batch::kUnqueued);
    const Link link = links()[lane.head];
    assert(link.batch.lane == id && link.batch.weight <= lane.queued_weight && lane.queued_weight <= queued_weight_);
    lane.head = link.next;
    if (lane.head == Batch::kUnqueued) {
        ready()[id / 64] &= ~(uint64_t{1} << (id % 64));
    }
    lane.queued_weight -= link.batch.weight;
    queued_weight_ -= link.batch.weight;
    enter(writer, lane);
    last_claimed_[writer] = id;
    if (nothing_left_to_claim() || (lane.head == Batch::kUnqueued && std::exchange(lane.awaited, false))) {
        wake_everyone();
    }
    return link.batch;
}

void Dispatcher::finish(WriterId writer, const Batch& batch, uint64_t elapsed_ns) {
    Lane& lane = lanes()[batch.lane];
    assert((lane.inside & only(writer)) != 0 && (lane.access != Access::OneWriter || lane.inside == only(writer)));
    const bool kept_others_out = lane.access != Access::Shared || has_straggler(lane);
    lane.inside &= ~only(writer);
    if (batch.rows > 0) {
        lane.writers |= only(writer);
        lane.rows += batch.rows;
        lane.written_weight += batch.weight;
        lane.written_ns += elapsed_ns;
        rows_[writer] += batch.rows;
        add_load(writer, elapsed_ns);
    }
    const bool throttle_lifted = batch.id != Batch::kUnqueued && watermarks_.release(batch.bytes);
    if (throttle_lifted || kept_others_out || everything_written()) {
        wake_everyone();
    }
}

WriterSet Dispatcher::take_wakeups() {
    sleeping_ &= ~wakeups_;
    return std::exchange(wakeups_, 0);
}

}  // namespace braid::policy
