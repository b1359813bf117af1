#pragma once

#include <QString>
#include <functional>
#include <string>

namespace trainyard {

class Chart;

enum class ChartFormat : std::uint8_t { kPng, kPdf, kCsv };

/// Takes what the chart shows now. The result makes the file's bytes, and may be called on any thread.
std::function<std::string()> captureChart(Chart& chart, ChartFormat format);

/// Replaces only what an export of the same kind may have written, and so never a table of data. Throws otherwise.
void writeChartFile(const QString& path, const std::string& bytes);

}  // namespace trainyard
