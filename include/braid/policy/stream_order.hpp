#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <span>
#include <string_view>

// The order of a job's streams: steps that run one after the other, and then all that is left together.
namespace braid::policy {

constexpr int kMostStreams = 1000;
constexpr int64_t kAllRows = INT64_MAX;

// Reads text such as `tenants; "Old Events":10000`, a step at a time.
class OrderParser {
public:
    struct WrittenStep {
        std::string_view name;  // as in SQL, perhaps qualified
        int64_t rows;
        size_t offset;
    };

    explicit OrderParser(std::string_view text) : text_(text) {}

    [[nodiscard]] bool is_auto() const;
    // Empty at the end, and on bad syntax, for which expected() is set.
    std::optional<WrittenStep> next();
    [[nodiscard]] const char* expected() const { return expected_; }
    [[nodiscard]] size_t offset() const { return at_; }

private:
    void skip_spaces();
    bool take(char wanted);
    bool take_identifier();
    std::optional<int64_t> take_count();

    std::string_view text_;
    size_t at_ = 0;
    const char* expected_ = nullptr;
};

struct Step {
    int stream;
    int64_t until_row;  // counted from the start of the stream
};

// The step that reads `rows` more of a stream. Empty if an earlier step has finished the stream, so that it would have
// to come both before and after the steps in between.
std::optional<Step> following_step(std::span<const Step> earlier, int stream, int64_t rows);

struct StreamProgress {
    int64_t rows_claimed;
    int64_t rows_pending;  // claimed, but not yet committed
    bool is_exhausted;     // nothing is left to claim
};

// Empty once all steps are done.
std::optional<Step> current_step(std::span<const Step> steps, std::span<const StreamProgress> streams);

struct Reference {
    int from;
    int to;
};

// Fills `steps` so that a stream comes after those it references, and otherwise the smaller first. If references
// form a cycle, returns one of them.
std::optional<Reference> order_by_references(std::span<const int64_t> sizes, std::span<const Reference> references,
                                             std::span<Step> steps);

}  // namespace braid::policy
