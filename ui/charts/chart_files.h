#pragma once

#include <QString>
#include <functional>
#include <string>

namespace trainyard {

class Chart;

enum class ChartFormat : std::uint8_t { kPng, kPdf, kCsv };

/// Takes what the chart shows now. The result makes the file's bytes, and may be called on any thread.
std::function<std::string()> captureChart(Chart& chart, ChartFormat format);

}  // namespace trainyard
