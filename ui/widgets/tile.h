#pragma once

#include <QFrame>

class QLabel;

namespace trainyard {

/// A figure under its name, with a remark below it.
class Tile : public QFrame {
  Q_OBJECT
 public:
  Tile(const QString& name, const QString& title);

  void setTitle(const QString& title);
  void setFigure(const QString& figure, const QString& remark = {});
  [[nodiscard]] QString figure() const;

 private:
  QLabel* title_;
  QLabel* figure_;
  QLabel* remark_;
};

}  // namespace trainyard
