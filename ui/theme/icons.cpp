#include "ui/theme/icons.h"

#include <QFile>
#include <QIconEngine>
#include <QPainter>
#include <QSvgRenderer>

namespace trainyard {
namespace {

class InkedIcon : public QIconEngine {
 public:
  InkedIcon(QByteArray svg, Ink ink, Ink checked) : svg_(std::move(svg)), ink_(ink), checked_(checked) {}

  void paint(QPainter* painter, const QRect& rect, QIcon::Mode mode, QIcon::State state) override {
    const Ink enabled = state == QIcon::On ? checked_ : ink_;
    const QByteArray name = color(mode == QIcon::Disabled ? Ink::kFaint : enabled).name().toLatin1();
    // A button asks for a box wider than high to keep a gap before its text.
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

  [[nodiscard]] QIconEngine* clone() const override { return new InkedIcon(svg_, ink_, checked_); }

 private:
  QByteArray svg_;
  Ink ink_;
  Ink checked_;
};

}  // namespace

QIcon icon(const QString& name, Ink ink, Ink checked) {
  QFile file(":/icons/" + name + ".svg");
  if (!file.open(QIODevice::ReadOnly)) qFatal("No icon is named %s.", qPrintable(name));
  return QIcon(new InkedIcon(file.readAll(), ink, checked));
}

}  // namespace trainyard
