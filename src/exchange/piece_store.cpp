#include "braid/exchange/piece_store.hpp"

#include "braid/pg/memory.hpp"

namespace braid::exchange {
namespace {

constexpr size_t kFirstSlabBytes = 32 * 1024;
constexpr size_t kLargestSlabBytes = 1024 * 1024;

// So much is taken without a look at how much shared memory is free.
constexpr size_t kModestBytes = 256 * 1024;

const char* file_name(int writer) { return psprintf("pieces%d", writer); }

}  // namespace

PieceStore::PieceStore(SharedFileSet* files, dsa_area* area, std::span<StoreTotals> totals)
    : files_(files),
      area_(area),
      totals_(totals),
      open_files_(pg::make_array<BufFile*>(totals.size())),
      memory_(CurrentMemoryContext) {}

void PieceStore::begin_writing(int participant, size_t memory_budget) {
    participant_ = participant;
    budget_ = memory_budget;
}

char* PieceStore::resolve(uint64 address) const {
    return static_cast<char*>(files_ != nullptr ? dsa_get_address(area_, address) : reinterpret_cast<void*>(address));
}

std::optional<uint64> PieceStore::allocate(size_t bytes) {
    StoreTotals& totals = totals_[participant_];
    if (slab_used_ + bytes > slab_bytes_) {
        const size_t usual = std::clamp<size_t>(totals.memory_bytes, kFirstSlabBytes, kLargestSlabBytes);
        const size_t slab_bytes = std::max(usual, sizeof(uint64) + bytes);
        const size_t after = totals.memory_bytes + slab_bytes;
        if (after > budget_ || slab_bytes > MaxAllocSize ||
            (files_ != nullptr && after > kModestBytes && !pg::shared_memory_is_plentiful(after * totals_.size()))) {
            return std::nullopt;
        }
        const uint64 slab = files_ != nullptr ? dsa_allocate(area_, slab_bytes)
                                              : reinterpret_cast<uint64>(MemoryContextAlloc(memory_, slab_bytes));
        *reinterpret_cast<uint64*>(resolve(slab)) = std::exchange(totals.last_slab, slab);
        totals.memory_bytes = after;
        slab_bytes_ = slab_bytes;
        slab_used_ = sizeof(uint64);
    }
    return totals.last_slab + std::exchange(slab_used_, slab_used_ + bytes);
}

PiecePlace PieceStore::write(const buffer::Pending& rows, const PiecePlace& previous) {
    Assert(rows.rows > 0 && std::cmp_less(participant_, totals_.size()));
    const auto bytes = static_cast<uint32>(sizeof(Piece) + rows.bytes);
    StoreTotals& totals = totals_[participant_];
    // Once it spills, it keeps to the file.
    if (const std::optional<uint64> address = totals.file_bytes == 0 ? allocate(bytes) : std::nullopt) {
        auto* piece = reinterpret_cast<Piece*>(resolve(*address));
        piece->previous = previous;
        rows.flatten_into(&piece->rows);
        return {*address, bytes, false};
    }
    BufFile*& file = open_files_[participant_];
    if (file == nullptr) {
        file = pg::in_context(memory_, [&] {
            return files_ != nullptr ? BufFileCreateFileSet(&files_->fs, file_name(participant_))
                                     : BufFileCreateTemp(false);
        });
    }
    Piece header{};
    header.previous = previous;
    header.rows = {0, rows.bytes, rows.bytes};
    BufFileWrite(file, &header, sizeof(header));
    for (buffer::Segment* segment = rows.first; segment != nullptr; segment = segment->next()) {
        BufFileWrite(file, segment->rows(), segment->used);
    }
    return {std::exchange(totals.file_bytes, totals.file_bytes + bytes), bytes, true};
}

// A private file goes away when it is closed.
void PieceStore::end_writing() {
    if (files_ != nullptr) {
        close_files();
    }
}

BufFile* PieceStore::file_of(int writer) {
    if (open_files_[writer] == nullptr) {
        open_files_[writer] = pg::in_context(
            memory_, [&] { return BufFileOpenFileSet(&files_->fs, file_name(writer), O_RDONLY, false); });
    }
    return open_files_[writer];
}

void PieceStore::read_file(int writer, uint64 offset, void* destination, size_t bytes) {
    BufFile* file = file_of(writer);
    if (BufFileSeek(file, 0, static_cast<off_t>(offset), SEEK_SET) != 0 ||
        BufFileRead(file, destination, bytes) != bytes) {
        ereport(ERROR, errcode(ERRCODE_IO_ERROR), errmsg("a temporary file of BraidExchange is too short"));
    }
}

PieceStore::Piece* PieceStore::read(int writer, const PiecePlace& place, StringInfo scratch) {
    Assert(place.bytes >= sizeof(Piece) &&
           (!place.is_in_file || place.address + place.bytes <= totals_[writer].file_bytes));
    if (!place.is_in_file) {
        return reinterpret_cast<Piece*>(resolve(place.address));
    }
    enlargeStringInfo(scratch, static_cast<int>(place.bytes));
    read_file(writer, place.address, scratch->data, place.bytes);
    return reinterpret_cast<Piece*>(scratch->data);
}

PiecePlace PieceStore::place_before(int writer, const PiecePlace& place) {
    if (!place.is_in_file) {
        return reinterpret_cast<Piece*>(resolve(place.address))->previous;
    }
    PiecePlace previous{};
    read_file(writer, place.address, &previous, sizeof(previous));
    return previous;
}

void PieceStore::close_files() {
    for (BufFile*& file : open_files_) {
        if (file != nullptr) {
            BufFileClose(std::exchange(file, nullptr));
        }
    }
}

// Private slabs go with their memory context.
void PieceStore::free_memory() {
    for (StoreTotals& totals : files_ != nullptr ? totals_ : totals_.first(0)) {
        while (totals.last_slab != 0) {
            dsa_free(area_, std::exchange(totals.last_slab, *reinterpret_cast<uint64*>(resolve(totals.last_slab))));
        }
    }
}

}  // namespace braid::exchange
