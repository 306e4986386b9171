#include "braid/policy/plain_values.hpp"

#include <charconv>
#include <chrono>
#include <cmath>

namespace braid::policy {
namespace {

constexpr size_t kDateLength = 10;
constexpr size_t kTimestampLength = 19;
constexpr int64_t kMicrosPerSecond = 1'000'000;

bool is_digit(char byte) { return byte >= '0' && byte <= '9'; }

// Negative unless `text` has `count` digits at `start`, worth at most `most`.
int number_at(std::string_view text, size_t start, size_t count, int most) {
    int value = 0;
    for (size_t i = start; i < start + count; ++i) {
        if (i >= text.size() || !is_digit(text[i])) {
            return -1;
        }
        value = value * 10 + (text[i] - '0');
    }
    return value <= most ? value : -1;
}

// In seconds east of Greenwich.
std::optional<int> read_zone(std::string_view text) {
    if (text == "Z") {
        return 0;
    }
    const bool has_minutes = text.size() == 6 && text[3] == ':';
    const int hours = number_at(text, 1, 2, 15);
    const int minutes = has_minutes ? number_at(text, 4, 2, 59) : 0;
    if ((text.size() != 3 && !has_minutes) || (text[0] != '+' && text[0] != '-') || hours < 0 || minutes < 0) {
        return std::nullopt;
    }
    return (text[0] == '-' ? -60 : 60) * (hours * 60 + minutes);
}

}  // namespace

std::optional<double> read_plain_double(std::string_view text) {
    double value = 0;
    const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), value);
    // Infinities, NaNs and the smallest numbers have rules of their own.
    const bool is_plain = error == std::errc{} && end == text.data() + text.size() && std::isnormal(value);
    return is_plain ? std::optional(value) : std::nullopt;
}

std::optional<int32_t> read_plain_date(std::string_view text) {
    using namespace std::chrono;
    const int year_number = number_at(text, 0, 4, 9999);
    const int month_number = number_at(text, 5, 2, 12);
    const int day_number = number_at(text, 8, 2, 31);
    if (text.size() != kDateLength || text[4] != '-' || text[7] != '-' || year_number < 1 || month_number < 1 ||
        day_number < 1) {
        return std::nullopt;
    }
    const year_month_day date = year(year_number) / month_number / day_number;
    return date.ok() ? std::optional<int32_t>((sys_days(date) - sys_days(year(2000) / 1 / 1)).count()) : std::nullopt;
}

std::optional<int64_t> read_plain_timestamp(std::string_view text, bool has_zone) {
    const std::optional<int32_t> days = read_plain_date(text.substr(0, kDateLength));
    const int hours = number_at(text, 11, 2, 23);
    const int minutes = number_at(text, 14, 2, 59);
    const int seconds = number_at(text, 17, 2, 59);
    if (!days || hours < 0 || minutes < 0 || seconds < 0 || (text[10] != ' ' && text[10] != 'T') || text[13] != ':' ||
        text[16] != ':') {
        return std::nullopt;
    }
    text.remove_prefix(kTimestampLength);
    int64_t micros = 0;
    if (text.size() > 1 && text[0] == '.' && is_digit(text[1])) {
        text.remove_prefix(1);
        for (int64_t unit = kMicrosPerSecond / 10; unit > 0 && !text.empty() && is_digit(text[0]); unit /= 10) {
            micros += unit * (text[0] - '0');
            text.remove_prefix(1);
        }
    }
    const std::optional<int> zone = has_zone ? read_zone(text) : text.empty() ? std::optional(0) : std::nullopt;
    if (!zone) {
        return std::nullopt;
    }
    return (((int64_t{*days} * 24 + hours) * 60 + minutes) * 60 + seconds - *zone) * kMicrosPerSecond + micros;
}

}  // namespace braid::policy
