#pragma once

#include <QString>
#include <functional>
#include <string>

namespace trainyard {

class Chart;

enum class ChartFormat : std::uint8_t { kPng, kPdf, kCsv };

/// Captures the chart as shown now. The returned function encodes the file and may be called on any thread.
std::function<std::string()> captureChart(Chart& chart, ChartFormat format);

/// Overwrites an existing file only if it looks like an export in the same format, to protect data files. Throws
/// otherwise.
void writeChartFile(const QString& path, const std::string& bytes);

}  // namespace trainyard
