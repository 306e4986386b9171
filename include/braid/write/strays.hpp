#pragma once

#include "braid/write/shared_load.hpp"

namespace braid::write {

// Rows that no writer may store, because their leaf was attached or altered after the survey. They wait in temporary
// files until the workers have gone, and the leader then inserts them on the stock path.
class Strays {
public:
    Strays(SharedLoad* load, WriterId writer, TupleDesc target);

    void add(buffer::Segment* batch);
    void end_adding();

    // For the leader, once every writer has called end_adding().
    void begin_reading();
    // Null at the end.
    MinimalTuple next();

private:
    SharedTuplestoreAccessor* store_;
    TupleDesc target_;
};

}  // namespace braid::write
