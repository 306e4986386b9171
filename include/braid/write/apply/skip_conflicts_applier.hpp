#pragma once

#include "braid/write/apply/append_applier.hpp"

namespace braid::write {

// ON CONFLICT DO NOTHING, a row at a time. The WritePlan makes this writer the only one inside the lane.
class SkipConflictsApplier final : public AppendApplier {
public:
    using AppendApplier::AppendApplier;

private:
    void store(OpenLeaf* leaf, std::span<Row> rows) override;
};

}  // namespace braid::write
