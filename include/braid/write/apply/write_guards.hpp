#pragma once

#include "braid/pg/unsafe/command_counter.hpp"
#include "braid/write/shared/shared_parts.hpp"

namespace braid::write {

// What one writer must do around a call that writes rows in a table.
class WriteGuards {
public:
    explicit WriteGuards(const SharedParts& shared)
        : decoding_gate_(shared.decoding_gate), keeps_command_unused_(shared.header->plan.keeps_command_unused) {}

    // `write` may wait for another transaction, since the deadlock detector sees that wait for the whole lock group.
    template <typename Write>
    void around(Relation table, bool uses_toast, Write write, bool is_speculative = false) {
        // This goes by wal_level and not by the slots that exist, since one can be created at any time. Decoding takes
        // the record after a speculative insert for its confirmation.
        const bool is_decodable = RelationIsLogicallyLogged(table);
        if (is_decodable) {
            decoding_gate_->enter(uses_toast || is_speculative);
        }
        write();
        if (is_decodable) {
            decoding_gate_->leave(uses_toast || is_speculative);
        }
        has_used_command_ = has_used_command_ || uses_toast;
        if (keeps_command_unused_) {
            leave_used_command();
        }
    }

    // At the latest when the round ends.
    void leave_used_command() {
        if (std::exchange(has_used_command_, false)) {
            pg::start_unused_command_after_toasting();
        }
    }

private:
    Gate* decoding_gate_;
    bool keeps_command_unused_;
    bool has_used_command_ = false;
};

}  // namespace braid::write
