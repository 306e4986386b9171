#include "braid/write/pipeline/row_source.hpp"

#include "braid/write/pipeline/producer.hpp"

namespace braid::write {

void RowSource::read_share(Producer* producer) {
    producer->drain(next(), [] {});
}

}  // namespace braid::write
