#pragma once

#include "braid/write/run/leader.hpp"

namespace braid::write {

// Writers take rows out of order, which can bring a deadlock, or an error, that stock would not have met. So their work
// is an attempt, in a subtransaction. If it gives way it is rolled back, and stock takes the same rows.
class Attempts {
public:
    // What succeeds is added to the statement's counts and to `report`.
    Attempts(Admission* admission, ModifyTableState* statement, WriteReport* report);

    // `write(Leader*, WriteReport*)` takes a new leader from begin() to finish(), and returns how many of the source's
    // rows it has dealt with. It may be called twice. If the attempt gives way, this returns false, and the report has
    // the reason.
    template <typename Write>
    bool run(Write write) {
        return run([](Leader* leader, WriteReport* report,
                      void* call) -> uint64 { return (*static_cast<Write*>(call))(leader, report); },
                   &write);
    }

    [[nodiscard]] const Admission& admission() const { return *admission_; }

private:
    using Write = uint64 (*)(Leader*, WriteReport*, void*);

    bool run(Write write, void* argument);
    ErrorData* try_once(Write write, void* argument);
    void count(uint64 rows, const ChangeCounts& counts);

    Admission* admission_;
    ModifyTableState* statement_;
    WriteReport* report_;
};

ChangeCounts total_counts(const Leader& leader);

}  // namespace braid::write
