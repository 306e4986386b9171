#pragma once

#include "braid/pg/server.hpp"

namespace braid::write {

struct Blocker {
    const char* object;
    const char* reason;  // continues the object's name as a sentence
    const char* hint;
    bool only_narrows;  // the load stays parallel, with fewer writers somewhere

    // All three parts, as a fallback reason.
    [[nodiscard]] char* sentence() const { return psprintf("%s %s. %s", object, reason, hint); }
};

// All that keeps a load on the stock path, or narrows it.
class Blockers {
public:
    void add(const Blocker& blocker);
    void add(const char* object, const char* reason, const char* hint) { add({object, reason, hint, false}); }
    void add_narrowing(const char* object, const char* reason, const char* hint) { add({object, reason, hint, true}); }

    // True once for each name, so that what every partition inherits is reported once.
    bool first_mention(const char* name);

    [[nodiscard]] bool force_fallback() const { return force_fallback_; }
    [[nodiscard]] const List* all() const { return all_; }
    // One C string for each blocker that forces a fallback.
    [[nodiscard]] List* fallback_reasons() const;

private:
    List* all_ = NIL;
    List* mentioned_ = NIL;
    bool force_fallback_ = false;
};

}  // namespace braid::write
