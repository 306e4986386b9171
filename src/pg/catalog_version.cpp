#include "braid/pg/catalog_version.hpp"

namespace braid::pg {
namespace {

uint64 all_changes = 0;
uint64 general_changes = 0;
std::array<uint32, 1024> changes_by_table{};  // tables share these

void count_change(Datum /*unused*/, Oid table) {
    ++all_changes;
    if (OidIsValid(table)) {
        ++changes_by_table[table % changes_by_table.size()];
    } else {
        ++general_changes;
    }
}

void start_counting() {
    if (all_changes > 0) {
        return;
    }
    CacheRegisterRelcacheCallback(count_change, 0);
    for (const int cache : {NAMESPACEOID, AUTHOID, AUTHMEMROLEMEM}) {
        CacheRegisterSyscacheCallback(
            cache, [](Datum unused, int /*cache*/, uint32 /*hash*/) { count_change(unused, InvalidOid); }, 0);
    }
    count_change(0, InvalidOid);
}

}  // namespace

uint64 catalog_version() {
    start_counting();
    return all_changes;
}

uint64 catalog_version_of(Oid table) {
    start_counting();
    return general_changes + changes_by_table[table % changes_by_table.size()];
}

}  // namespace braid::pg
