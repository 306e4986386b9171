#include "braid/exchange/spreader.hpp"

#include "braid/pg/memory.hpp"

namespace braid::exchange {
namespace {

constexpr uint32 kPieceBytes = 8 * 1024;
constexpr size_t kLeastBufferBytes = 128 * 1024;
constexpr size_t kMostBufferBytes = 32 * 1024 * 1024;
// The set of recent rows should stay in the processor's cache.
constexpr size_t kMostRecentBytes = 2 * 1024 * 1024;
constexpr uint32 kLongestRecentRow = 512;

policy::KeySet* make_recent_rows() {
    const size_t bytes = std::min(buffer_bytes() / 2, kMostRecentBytes);
    const std::span<uint32> slots = pg::make_array<uint32>(std::bit_floor(bytes / 4 / sizeof(uint32)));
    const size_t storage = bytes - slots.size_bytes();
    return pg::make<policy::KeySet>(slots, std::span(static_cast<char*>(palloc(storage)), storage));
}

}  // namespace

size_t buffer_bytes() { return std::clamp(static_cast<size_t>(work_mem) * 1024, kLeastBufferBytes, kMostBufferBytes); }

Spreader::Spreader(PieceStore* store, ShareTable table, int participant, buffer::RowPacker* packer,
                   bool ignores_duplicates)
    : store_(store),
      table_(table),
      participant_(participant),
      block_(static_cast<char*>(palloc(buffer_bytes())), buffer_bytes()),
      buffers_(block_, pg::make_array<buffer::Pending>(table.buckets)),
      packer_(packer),
      recent_rows_(ignores_duplicates ? make_recent_rows() : nullptr) {}

bool Spreader::measure(TupleTableSlot* row) {
    size_ = packer_->measure(row);
    return recent_rows_ == nullptr || size_ > kLongestRecentRow || !is_recent();
}

bool Spreader::is_recent() {
    alignas(MAXIMUM_ALIGNOF) std::array<char, kLongestRecentRow> bytes;
    packer_->store(bytes.data());
    const policy::KeySet::Result result = recent_rows_->add({bytes.data(), size_});
    dropped_less_kept_ += result == policy::KeySet::Result::Present ? 1 : -1;
    if (result == policy::KeySet::Result::NoRoom) {
        recent_rows_->clear();
        recent_rows_ = std::exchange(dropped_less_kept_, 0) > 0 ? recent_rows_ : nullptr;
    }
    return result == policy::KeySet::Result::Present;
}

void Spreader::add(uint32 bucket) {
    if (size_ > kPieceBytes) {
        auto* alone = new (palloc(sizeof(buffer::Segment) + size_)) buffer::Segment{0, size_, size_};
        packer_->store(alone->rows());
        store(bucket, {alone, alone, size_, size_, 1});
        return;
    }
    char* memory = nullptr;
    while ((memory = buffers_.append(bucket, size_, size_)) == nullptr) {
        store_all();
    }
    packer_->store(memory);
    // There are more buffers than the processor follows by itself.
    __builtin_prefetch(memory + size_ + PG_CACHE_LINE_SIZE / 2, 1);
    if (buffers_[bucket].bytes >= kPieceBytes) {
        store(bucket, buffers_[bucket]);
        buffers_[bucket].clear();
    }
}

size_t Spreader::finish() {
    store_all();
    pfree(block_.data());
    return buffers_.peak_bytes();
}

void Spreader::store(uint32 bucket, const buffer::Pending& rows) {
    BucketShare& share = table_.at(participant_, bucket);
    share = {store_->write(rows, share.last_piece), share.rows + rows.rows, share.bytes + rows.bytes};
}

void Spreader::store_all() {
    for (uint32 bucket = 0; bucket < table_.buckets; ++bucket) {
        if (buffers_[bucket].rows > 0) {
            store(bucket, buffers_[bucket]);
        }
    }
    buffers_.reset();
}

}  // namespace braid::exchange
