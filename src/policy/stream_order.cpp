#include "braid/policy/stream_order.hpp"

#include <algorithm>
#include <array>
#include <cassert>
#include <charconv>

namespace braid::policy {
namespace {

constexpr std::string_view kSpaces = " \t\n\r\f";

bool starts_identifier(char c) {
    return (c >= 'a' && c <= 'z') || (c >= 'A' && c <= 'Z') || c == '_' || static_cast<unsigned char>(c) >= 0x80;
}

bool continues_identifier(char c) { return starts_identifier(c) || (c >= '0' && c <= '9') || c == '$'; }

}  // namespace

void OrderParser::skip_spaces() { at_ = std::min(text_.find_first_not_of(kSpaces, at_), text_.size()); }

bool OrderParser::take(char wanted) {
    skip_spaces();
    const bool is_there = at_ < text_.size() && text_[at_] == wanted;
    at_ += is_there ? 1 : 0;
    return is_there;
}

bool OrderParser::take_identifier() {
    skip_spaces();
    const size_t start = at_;
    // A doubled quote reads as two quoted stretches in a row.
    while (at_ < text_.size() && text_[at_] == '"') {
        const size_t close = text_.find('"', at_ + 1);
        if (close == std::string_view::npos) {
            at_ = text_.size();
            expected_ = "a closing quote";
            return false;
        }
        at_ = close + 1;
    }
    if (at_ == start && at_ < text_.size() && starts_identifier(text_[at_])) {
        at_ = std::find_if_not(text_.begin() + at_, text_.end(), continues_identifier) - text_.begin();
    }
    if (at_ == start || text_.substr(start, at_ - start) == R"("")") {
        at_ = start;
        expected_ = "a table name";
    }
    return expected_ == nullptr;
}

std::optional<int64_t> OrderParser::take_count() {
    skip_spaces();
    int64_t count = 0;
    const auto [end, error] = std::from_chars(text_.data() + at_, text_.data() + text_.size(), count);
    if (error != std::errc() || count <= 0) {
        expected_ = "a positive number of rows";
        return std::nullopt;
    }
    at_ = end - text_.data();
    return count;
}

bool OrderParser::is_auto() const {
    OrderParser parser(text_);
    const std::optional<WrittenStep> step = parser.next();
    return step && step->rows == kAllRows && parser.at_ == text_.size() &&
           std::ranges::equal(step->name, std::string_view("auto"), [](char a, char b) { return (a | ' ') == b; });
}

std::optional<OrderParser::WrittenStep> OrderParser::next() {
    const bool is_first = at_ == 0;
    skip_spaces();
    if (expected_ != nullptr || at_ == text_.size()) {
        return std::nullopt;
    }
    if (!is_first && !take(';')) {
        expected_ = "a semicolon";
        return std::nullopt;
    }
    skip_spaces();
    WrittenStep step{{}, kAllRows, at_};
    do {
        if (!take_identifier()) {
            return std::nullopt;
        }
        step.name = text_.substr(step.offset, at_ - step.offset);
    } while (take('.'));
    if (take(':')) {
        step.rows = take_count().value_or(0);
    }
    return expected_ == nullptr ? std::optional(step) : std::nullopt;
}

std::optional<Step> following_step(std::span<const Step> earlier, int stream, int64_t rows) {
    int64_t read = 0;
    for (const Step& step : earlier) {
        read = step.stream == stream ? step.until_row : read;
    }
    return read == kAllRows ? std::nullopt : std::optional(Step{stream, read + std::min(rows, kAllRows - read)});
}

std::optional<Step> current_step(std::span<const Step> steps, std::span<const StreamProgress> streams) {
    for (const Step& step : steps) {
        const StreamProgress& stream = streams[step.stream];
        const bool is_finished = stream.is_exhausted && stream.rows_pending == 0;
        if (!is_finished && stream.rows_claimed - stream.rows_pending < step.until_row) {
            return step;
        }
    }
    return std::nullopt;
}

std::optional<Reference> order_by_references(std::span<const int64_t> sizes, std::span<const Reference> references,
                                             std::span<Step> steps) {
    assert(sizes.size() <= kMostStreams && steps.size() == sizes.size());
    const int count = static_cast<int>(sizes.size());
    constexpr int kNone = -1;
    std::array<bool, kMostStreams> is_placed{};
    std::array<int, kMostStreams> waits_for{};
    for (Step& step : steps) {
        waits_for.fill(kNone);
        for (const Reference& reference : references) {
            if (reference.from != reference.to && !is_placed[reference.to]) {
                waits_for[reference.from] = reference.to;
            }
        }
        int best = kNone;
        for (int stream = 0; stream < count; ++stream) {
            if (!is_placed[stream] && waits_for[stream] == kNone && (best == kNone || sizes[stream] < sizes[best])) {
                best = stream;
            }
        }
        if (best == kNone) {
            // Every stream that is left waits for another, so a walk of this length ends on a cycle.
            auto stream = static_cast<int>(std::find(is_placed.begin(), is_placed.end(), false) - is_placed.begin());
            for (int hop = 0; hop < count; ++hop) {
                stream = waits_for[stream];
            }
            return Reference{stream, waits_for[stream]};
        }
        is_placed[best] = true;
        step = {best, kAllRows};
    }
    return std::nullopt;
}

}  // namespace braid::policy
