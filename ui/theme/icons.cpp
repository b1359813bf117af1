#include "ui/theme/icons.h"

#include <QFile>
#include <QIconEngine>
#include <QPainter>
#include <QSvgRenderer>

namespace trainyard {
namespace {

class ThemedIcon : public QIconEngine {
 public:
  ThemedIcon(QByteArray svg, ColorRole colorRole, ColorRole checked)
      : svg_(std::move(svg)), colorRole_(colorRole), checked_(checked) {}

  void paint(QPainter* painter, const QRect& rect, QIcon::Mode mode, QIcon::State state) override {
    const ColorRole enabled = state == QIcon::On ? checked_ : colorRole_;
    const QByteArray name = color(mode == QIcon::Disabled ? ColorRole::kFaint : enabled).name().toLatin1();
    // A button passes a wide rectangle to leave a gap before its text.
    const QRect square(rect.topLeft(), QSize(rect.height(), rect.height()));
    QSvgRenderer(QByteArray(svg_).replace("currentColor", name)).render(painter, square);
  }

  QPixmap pixmap(const QSize& size, QIcon::Mode mode, QIcon::State state) override {
    QPixmap result(size);
    result.fill(Qt::transparent);
    QPainter painter(&result);
    paint(&painter, result.rect(), mode, state);
    return result;
  }

  [[nodiscard]] QIconEngine* clone() const override { return new ThemedIcon(svg_, colorRole_, checked_); }

 private:
  QByteArray svg_;
  ColorRole colorRole_;
  ColorRole checked_;
};

}  // namespace

QIcon icon(const QString& name, ColorRole colorRole, ColorRole checked) {
  QFile file(":/icons/" + name + ".svg");
  if (!file.open(QIODevice::ReadOnly)) qFatal("No icon is named %s.", qPrintable(name));
  return QIcon(new ThemedIcon(file.readAll(), colorRole, checked));
}

}  // namespace trainyard
