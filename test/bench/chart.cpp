#include "bench/chart.hpp"

#include <array>
#include <iomanip>
#include <sstream>

namespace bench {
namespace {

constexpr int width = 720;
constexpr int left = 110;
constexpr int top = 56;
constexpr int bar = 13;
constexpr int group = 3 * bar + 10;

struct Look {
    Way way;
    const char* label;
    const char* colour;
};

constexpr std::array looks{Look{Way::stock, "stock", "#999999"}, Look{Way::split, "two connections", "#e69f00"},
                           Look{Way::braid, "pg_braid", "#0072b2"}};

double median_speedup(const BulkResult& result, Way way) {
    return median(ratios(result.runs.at(Way::stock).seconds, result.runs.at(way).seconds));
}

}  // namespace

std::string draw_chart(const std::vector<BulkResult>& results, const std::string& title) {
    std::vector<BulkResult> drawn;
    std::ranges::copy_if(results, std::back_inserter(drawn),
                         [](const BulkResult& result) { return result.runs.contains(Way::split); });
    double most = 1;
    for (const BulkResult& result : drawn)
        most = std::max({most, median_speedup(result, Way::split), median_speedup(result, Way::braid)});

    std::ostringstream svg;
    svg << std::fixed << std::setprecision(1);
    const auto box = [&](int x, int y, double length, const char* colour) {
        svg << "<rect x='" << x << "' y='" << y << "' width='" << length << "' height='" << bar - 1 << "' fill='"
            << colour << "'/>\n";
    };
    const auto text = [&](double x, int y, const auto& words) {
        svg << "<text x='" << x << "' y='" << y + bar - 3 << "'>" << words << "</text>\n";
    };
    svg << "<svg xmlns='http://www.w3.org/2000/svg' width='" << width << "' height='" << top + group * drawn.size()
        << "' font-family='sans-serif' font-size='12'>\n<rect width='100%' height='100%' fill='white'/>\n";
    text(8, 8, title);
    int x = left;
    for (const Look& look : looks) {
        box(x, 30, bar, look.colour);
        text(x + bar + 4, 30, look.label);
        x += 140;
    }
    int y = top;
    for (const BulkResult& result : drawn) {
        text(8, y + bar, result.workload.name);
        for (const Look& look : looks) {
            const double length = (width - left - 40) * median_speedup(result, look.way) / most;
            box(left, y, length, look.colour);
            text(left + length + 4, y, median_speedup(result, look.way));
            y += bar;
        }
        y += group - 3 * bar;
    }
    return svg.str() + "</svg>\n";
}

}  // namespace bench
