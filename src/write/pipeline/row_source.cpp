#include "braid/write/pipeline/row_source.hpp"

#include "braid/pg/unsafe/parallel_mode.hpp"
#include "braid/write/pipeline/producer.hpp"

namespace braid::write {

TupleTableSlot* RowSource::next_outside_parallel_mode() {
    TupleTableSlot* row = nullptr;
    pg::outside_parallel_mode([&] { row = ExecProcNode(plan_); });
    return row;
}

void RowSource::read_share(Producer* producer) {
    producer->drain(next(), [] {});
}

}  // namespace braid::write
