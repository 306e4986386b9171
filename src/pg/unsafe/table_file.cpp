#include "braid/pg/unsafe/table_file.hpp"

#include "braid/pg/compat.hpp"

namespace braid::pg {
namespace {

// The storage manager writes a page at a time, which takes nearly twice as long. This names the file as md.c does.
void write_at_once(Relation table, BlockNumber first, std::span<char> pages) {
    const BlockNumber segment = first / RELSEG_SIZE;
    const char* path = segment == 0 ? path_of(table) : psprintf("%s.%u", path_of(table), segment);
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
    if (CloseTransientFile(file) != 0) {
        ereport(ERROR, errcode_for_file_access(), errmsg("could not close file \"%s\": %m", path));
    }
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

}  // namespace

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
