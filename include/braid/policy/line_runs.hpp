#pragma once

// A compact form for the lines that stored rows came from. Rows side by side in a page share their place, and lines
// at equal distances share that distance. A page of consecutive lines takes about ten bytes.

#include <cstddef>
#include <cstdint>
#include <optional>
#include <span>

#include "braid/policy/backlog.hpp"

namespace braid::policy {

constexpr size_t kMostLineRunBytesPerRow = 20;

// The rows' lines ascend. Returns how many bytes of `out` were used.
size_t encode_line_runs(std::span<const StoredRow> rows, std::span<uint8_t> out);

std::optional<uint64_t> find_in_line_runs(std::span<const uint8_t> runs, uint32_t block, uint16_t offset);

}  // namespace braid::policy
