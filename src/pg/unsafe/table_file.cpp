#include "braid/pg/unsafe/table_file.hpp"

#include "braid/pg/compat.hpp"

namespace braid::pg {
namespace {

// This names the file as md.c does.
const char* path_of_block(Relation table, BlockNumber block) {
    const BlockNumber segment = block / RELSEG_SIZE;
    return segment == 0 ? path_of(table) : psprintf("%s.%u", path_of(table), segment);
}

void close_file(int file, const char* path) {
    if (CloseTransientFile(file) != 0) {
        ereport(ERROR, errcode_for_file_access(), errmsg("could not close file \"%s\": %m", path));
    }
}

// The storage manager writes a page at a time, which takes nearly twice as long.
void write_at_once(Relation table, BlockNumber first, std::span<char> pages) {
    const char* path = path_of_block(table, first);
    const int file = OpenTransientFile(path, O_WRONLY | PG_BINARY);
    off_t offset = off_t{first % RELSEG_SIZE} * BLCKSZ;
    pgstat_report_wait_start(WAIT_EVENT_DATA_FILE_EXTEND);
    while (!pages.empty()) {
        const ssize_t written = file < 0 ? -1 : pg_pwrite(file, pages.data(), pages.size(), offset);
        if (written < 0 && (file < 0 || errno != EINTR)) {
            ereport(ERROR, errcode_for_file_access(), errmsg("could not extend file \"%s\": %m", path));
        }
        offset += std::max<ssize_t>(written, 0);
        pages = pages.subspan(std::max<ssize_t>(written, 0));
    }
    pgstat_report_wait_end();
    close_file(file, path);
}

// The storage manager writes the first page of a segment, which creates that. It also writes the last page, and only
// then asks the next checkpoint to sync the segment.
void append_to_segment(Relation table, BlockNumber first, std::span<char> pages) {
    if (first % RELSEG_SIZE == 0 && pages.size() > BLCKSZ) {
        smgrextend(RelationGetSmgr(table), MAIN_FORKNUM, first++, pages.data(), false);
        pages = pages.subspan(BLCKSZ);
    }
    if (pages.size() > BLCKSZ) {
        write_at_once(table, first, pages.first(pages.size() - BLCKSZ));
    }
    smgrextend(RelationGetSmgr(table), MAIN_FORKNUM, first + pages.size() / BLCKSZ - 1, pages.last(BLCKSZ).data(),
               false);
}

#if PG_VERSION_NUM < 160000
// What later versions do themselves. The pages are in the pool before the file shows them, so none is read from the
// file or zeroed once another session could have used it. If this fails they stay there unused, which the server allows
// for.
void reserve_pages(Relation table, BlockNumber first, BufferAccessStrategy ring, std::span<Buffer> buffers) {
    for (size_t i = 0; i < buffers.size(); ++i) {
        buffers[i] = ReadBufferExtended(table, MAIN_FORKNUM, first + i, RBM_ZERO_AND_LOCK, ring);
        LockBuffer(buffers[i], BUFFER_LOCK_UNLOCK);
    }
    const char* path = path_of_block(table, first);
    const int file = OpenTransientFile(path, O_RDWR | PG_BINARY);
    int failure = file < 0 ? errno : EINTR;
    pgstat_report_wait_start(WAIT_EVENT_DATA_FILE_EXTEND);
    while (file >= 0 && failure == EINTR) {
        failure =
            posix_fallocate(file, off_t{first % RELSEG_SIZE} * BLCKSZ, static_cast<off_t>(buffers.size()) * BLCKSZ);
    }
    pgstat_report_wait_end();
    if (failure != 0) {
        errno = failure;
        ereport(ERROR, errcode_for_file_access(), errmsg("could not extend file \"%s\": %m", path),
                errhint("Check free disk space."));
    }
    close_file(file, path);
    pgBufferUsage.shared_blks_written += static_cast<int64>(buffers.size());
}
#endif

}  // namespace

std::span<Buffer> add_empty_pages(Relation table, BufferAccessStrategy ring, std::span<Buffer> room) {
    Assert(!RelationUsesLocalBuffers(table) && !room.empty());
#if PG_VERSION_NUM >= 160000
    BufferManagerRelation relation{};
    relation.rel = table;
    uint32 count = 0;
    ExtendBufferedRelBy(relation, MAIN_FORKNUM, ring, 0, room.size(), room.data(), &count);
    return room.first(count);
#else
    const size_t own_share = std::max(NBuffers / MaxBackends, 1);
    LockRelationForExtension(table, ExclusiveLock);
    const BlockNumber first = RelationGetNumberOfBlocks(table);
    // Only the storage manager begins a segment, and so only it meets the limit on a table's size.
    const size_t in_segment =
        first % RELSEG_SIZE == 0 || first >= MaxBlockNumber - RELSEG_SIZE ? 1 : RELSEG_SIZE - first % RELSEG_SIZE;
    room = room.first(std::min({room.size(), own_share, in_segment}));
    if (room.size() > kMostPagesToWrite) {
        reserve_pages(table, first, ring, room);
    } else {
        std::ranges::generate(room, [&] { return ReadBufferExtended(table, MAIN_FORKNUM, P_NEW, RBM_NORMAL, ring); });
    }
    UnlockRelationForExtension(table, ExclusiveLock);
    return room;
#endif
}

void append_to_file(Relation table, BlockNumber first, std::span<char> pages, XLogRecPtr redo_before) {
    Assert(RelationGetNumberOfBlocks(table) == first && !pages.empty() && pages.size() % BLCKSZ == 0);
    const BlockNumber count = pages.size() / BLCKSZ;
    for (BlockNumber done = 0; done < count;) {
        const BlockNumber now = std::min<BlockNumber>(count - done, RELSEG_SIZE - (first + done) % RELSEG_SIZE);
        append_to_segment(table, first + done, pages.subspan(size_t{done} * BLCKSZ, size_t{now} * BLCKSZ));
        done += now;
    }
    (RelationUsesLocalBuffers(table) ? pgBufferUsage.local_blks_written : pgBufferUsage.shared_blks_written) += count;

    // A checkpoint that began in between may have synced the file without these pages, and a base backup copied it so.
    // Recovery would then start after their records. Page images that come after the write make up for that.
    if (RelationNeedsWAL(table) && GetRedoRecPtr() != redo_before) {
        for (BlockNumber page = 0; page < count; ++page) {
            log_newpage(file_id_of(table), MAIN_FORKNUM, first + page, pages.data() + size_t{page} * BLCKSZ, true);
        }
    }
}

}  // namespace braid::pg
