#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <type_traits>

#include "braid/policy/watermarks.hpp"

namespace braid::policy {

using WriterId = int;
using WriterSet = uint64_t;
using LaneId = int32_t;  // a lane is the queue of one leaf table
using BatchId = int32_t;

constexpr int kMaxWriters = 64;
constexpr WriterId kLeader = 0;

constexpr WriterSet only(WriterId writer) { return WriterSet{1} << writer; }

enum class Routing : uint8_t { Adaptive, Pinned, RoundRobin };

// Who may be inside a lane at the same time, from the loosest rule to the strictest.
enum class Access : uint8_t {
    Shared,
    LeaderAlone,  // several workers, or the leader by itself
    OneWriter,    // one process at a time, in the order of arrival
};

// What the leader does once a worker is there. Until then it writes everything.
enum class LeaderRole : uint8_t {
    Owner,    // like any worker
    Helper,   // it is the only producer, so it writes only when it would otherwise wait
    Abstain,  // writes only what cannot be queued
};

struct DispatcherConfig {
    Routing routing;
    LeaderRole leader_role;
    LaneId lanes;
    BatchId batch_ids;  // the allocator's ids are below this
    uint64_t cap_bytes;
    uint32_t batch_weight;  // of a full batch
};

struct Batch {
    LaneId lane;
    uint32_t bytes;   // of queue memory
    uint32_t weight;  // bytes to write, out-of-line values included
    uint32_t rows;
    BatchId id = kUnqueued;

    static constexpr BatchId kUnqueued = -1;
};

enum class Placement : uint8_t {
    Write,    // the producer is inside the lane: write, then call finish()
    Queue,    // room is reserved under the batch's id: copy, then call enqueue()
    Blocked,  // claim() other work or sleep(), then try again
};

// Decides who writes which batch. It is one flat block with no pointers, so it can live in shared memory; the caller
// serialises all calls, and after each wakes the writers that take_wakeups() names.
class Dispatcher {
public:
    struct Lane {
        BatchId head = Batch::kUnqueued;
        BatchId tail = Batch::kUnqueued;
        uint64_t queued_weight = 0;
        uint64_t written_weight = 0;
        uint64_t written_ns = 0;
        uint64_t rows = 0;
        uint64_t entries = 0;
        WriterSet inside = 0;
        WriterSet writers = 0;  // all that ever wrote here
        Access access = Access::Shared;
        bool awaited = false;  // someone may be asleep until the queue is empty
    };

    static size_t size_for(const DispatcherConfig& config);
    // `memory` has size_for(config) bytes. The leader has joined.
    static Dispatcher* create(void* memory, const DispatcherConfig& config);

    void restrict_lane(LaneId lane, Access access) { lanes()[lane].access = access; }

    // Only a running process gets an id, so no lane is ever owned by a worker that failed to start.
    WriterId join();
    // Returns false when the source has already been read to its end.
    bool start_producing();
    void stop_producing();

    // `allocate()` gives queue memory as an optional BatchId. It may fail below the cap, from fragmentation.
    template <typename Allocate>
    Placement place(WriterId producer, Batch& batch, Allocate allocate) {
        adopt_if_new(batch);
        if ((owners()[batch.lane] & only(producer)) != 0) {
            if (try_enter(producer, batch.lane)) {
                return Placement::Write;
            }
            if (lanes()[batch.lane].access == Access::Shared) {
                return Placement::Blocked;  // only until the older batches have gone in
            }
        }
        if (!watermarks_.admits(batch.bytes)) {
            return Placement::Blocked;
        }
        if (const std::optional<BatchId> id = allocate()) {
            batch.id = *id;
            watermarks_.add(batch.bytes);
            return Placement::Queue;
        }
        watermarks_.throttle();
        return !watermarks_.throttled() && try_enter(producer, batch.lane) ? Placement::Write : Placement::Blocked;
    }

    // Enters a lane whoever owns it, for a batch that cannot be queued. It does not overtake those that are.
    bool try_enter(WriterId writer, LaneId id);
    void enqueue(const Batch& batch);

    // Takes a queued batch and enters its lane. An idle writer also takes from lanes that it does not own.
    std::optional<Batch> claim(WriterId writer, bool idle);
    void finish(WriterId writer, const Batch& batch, uint64_t elapsed_ns);

    void sleep(WriterId writer) { sleeping_ |= only(writer); }
    void wake_everyone() { wakeups_ |= sleeping_; }
    WriterSet take_wakeups();

    [[nodiscard]] bool nothing_left_to_claim() const { return source_ended() && queued_weight_ == 0; }
    [[nodiscard]] bool everything_written() const { return source_ended() && watermarks_.used() == 0; }

    [[nodiscard]] int writers() const { return writers_; }
    [[nodiscard]] const Lane& lane(LaneId id) const { return const_cast<Dispatcher*>(this)->lanes()[id]; }
    [[nodiscard]] uint64_t rows_of(WriterId writer) const { return rows_[writer]; }
    [[nodiscard]] uint64_t rebalances() const { return rebalances_; }
    [[nodiscard]] const Watermarks& watermarks() const { return watermarks_; }

private:
    struct Link {
        Batch batch;
        BatchId next;
    };

    explicit Dispatcher(const DispatcherConfig& config) : config_(config), watermarks_(config.cap_bytes) {}

    // Owners and the ready bits are apart from the lanes because every search for work reads them all.
    static size_t ready_words(LaneId lanes) { return (static_cast<size_t>(lanes) + 63) / 64; }
    Lane* lanes() { return reinterpret_cast<Lane*>(this + 1); }
    WriterSet* owners() { return reinterpret_cast<WriterSet*>(lanes() + config_.lanes); }
    uint64_t* ready() { return owners() + config_.lanes; }
    Link* links() { return reinterpret_cast<Link*>(ready() + ready_words(config_.lanes)); }

    // Queues
    [[nodiscard]] bool source_ended() const { return some_producer_ended_ && producers_ == 0; }
    [[nodiscard]] bool has_room(const Lane& lane, WriterId writer) const;
    [[nodiscard]] bool has_straggler(const Lane& lane) const;
    void enter(WriterId writer, Lane& lane);
    [[nodiscard]] bool help_is_wanted() const;
    template <typename Visit>
    void visit_ready_lanes(LaneId from, Visit visit);
    Batch dequeue(WriterId writer, LaneId id);

    // Ownership
    [[nodiscard]] WriterSet possible_owners(const Lane& lane) const;
    [[nodiscard]] WriterId least_loaded(WriterSet candidates) const;
    [[nodiscard]] static uint64_t expected_ns(const Lane& lane, uint64_t weight);
    void add_owner(LaneId id, WriterSet candidates, uint64_t weight);
    void adopt_if_new(const Batch& batch);
    void widen_if_backed_up(LaneId id);
    void deal_lanes_again();
    void add_load(WriterId writer, uint64_t ns);

    DispatcherConfig config_;
    Watermarks watermarks_;
    int writers_ = 1;
    int producers_ = 0;
    bool some_producer_ended_ = false;
    WriterSet sleeping_ = 0;
    WriterSet wakeups_ = 0;
    uint64_t queued_weight_ = 0;
    uint64_t rebalances_ = 0;
    std::array<uint64_t, kMaxWriters> recent_ns_{};
    std::array<uint64_t, kMaxWriters> rows_{};
    std::array<uint64_t, kMaxWriters> entered_as_{};  // the lane's count of entries, while the writer is inside
    std::array<LaneId, kMaxWriters> last_claimed_{};
};

static_assert(std::is_trivially_copyable_v<Dispatcher>);

}  // namespace braid::policy
