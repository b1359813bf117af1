#include "ui/charts/chart_files.h"

#include <fmt/format.h>

#include <QBuffer>
#include <QFile>
#include <QPainter>
#include <QPdfWriter>
#include <cmath>

#include "base/error.h"
#include "base/files.h"
#include "ui/charts/chart.h"
#include "ui/support/background.h"
#include "ui/support/format.h"
#include "ui/theme/theme.h"

namespace trainyard {
namespace {

constexpr QRect kPlot(12, 44, 876, 440);
constexpr int kLegendColumns = 4;
constexpr int kLegendLine = 22;

/// Quotes a CSV cell. A spreadsheet would treat a name such as "=1+1" as a formula.
std::string cellOf(QString text) {
  if (!text.isEmpty() && QString("=+-@\t\r").contains(text.front())) text.prepend('\'');
  return '"' + text.replace('"', "\"\"").toStdString() + '"';
}

std::string csvOf(const QList<RunCurves>& runs, std::string_view metric) {
  std::string text = "run,split,step,tokens,seconds,value\n";
  for (const RunCurves& run : runs) {
    const std::string name = cellOf(fileName(run.path));
    for (const auto& [split, columns] :
         {std::pair("train", &run.history.train), std::pair("validation", &run.history.validation)}) {
      for (qsizetype row = 0; row < columns->size(); ++row) {
        const float value = columns->of(metric).at(row);
        if (std::isnan(value)) continue;
        fmt::format_to(std::back_inserter(text), "{},{},{:.0f},{:.0f},{:.3f},{}\n", name, split,
                       columns->along(Axis::kStep)[row], columns->along(Axis::kTokens)[row],
                       columns->along(Axis::kTime)[row], std::isinf(value) ? "" : fmt::to_string(value));
      }
    }
  }
  return text;
}

QSize pageFor(const Chart& chart) {
  const auto lines = static_cast<int>((chart.runs().size() + kLegendColumns - 1) / kLegendColumns);
  return {kPlot.width() + 2 * kPlot.left(), kPlot.bottom() + lines * kLegendLine + 20};
}

void paintPage(Chart& chart, QPaintDevice& device) {
  chart.paintInto(device, kPlot, [&](QPainter& painter) {
    painter.fillRect(QRect({}, pageFor(chart)), color(ColorRole::kSurface));
    painter.setPen(color(ColorRole::kText));
    painter.setFont(textFont(15, QFont::DemiBold));
    painter.drawText(24, 30, chart.chartStyle().title);
    painter.setFont(textFont(12));
    const int width = (kPlot.width() - 48) / kLegendColumns;
    for (int i = 0; const RunCurves& run : chart.runs()) {
      const QPoint at(60 + i % kLegendColumns * width, kPlot.bottom() + 20 + i / kLegendColumns * kLegendLine);
      painter.fillRect(QRect(at - QPoint(0, 6), QSize(14, 3)), runColor(run.colorSlot));
      painter.drawText(at + QPoint(20, 0),
                       painter.fontMetrics().elidedText(fileName(run.path), Qt::ElideMiddle, width - 30));
      ++i;
    }
  });
}

}  // namespace

std::function<std::string()> captureChart(Chart& chart, ChartFormat format) {
  if (format == ChartFormat::kCsv) {
    return [runs = chart.runs(), metric = chart.chartStyle().metric] { return csvOf(runs, metric); };
  }
  if (format == ChartFormat::kPdf) {
    QBuffer bytes;
    bytes.open(QIODevice::WriteOnly);
    QPdfWriter pdf(&bytes);
    pdf.setResolution(72);
    pdf.setPageLayout({QPageSize(pageFor(chart), {}, QPageSize::ExactMatch), QPageLayout::Portrait, {}});
    paintPage(chart, pdf);
    return [document = bytes.data().toStdString()] { return document; };
  }
  QImage image(pageFor(chart) * 2, QImage::Format_RGB32);
  image.setDevicePixelRatio(2);
  paintPage(chart, image);
  return [image] {
    QBuffer bytes;
    image.save(&bytes, "PNG");
    return bytes.data().toStdString();
  };
}

void writeChartFile(const QString& path, const std::string& bytes) {
  // The first line is the CSV header, or the PNG or PDF signature.
  const QByteArray opening = QByteArray::fromStdString(bytes.substr(0, bytes.find('\n')));
  if (QFile file(path); file.size() > 0 && !(file.open(QIODevice::ReadOnly) && file.read(opening.size()) == opening)) {
    throw FileError(toPath(path),
                    QObject::tr("This file is not an exported chart. Choose another name.").toStdString());
  }
  replace_file(toPath(path), bytes);
}

}  // namespace trainyard
