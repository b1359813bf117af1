#pragma once

#include <QWidget>

#include "ui/models/recipe_files.h"

class QGridLayout;
class QVBoxLayout;

namespace trainyard {

class Banner;

/// What there is to start from: the shipped recipes as panels, recent files and earlier runs.
class StartView : public QWidget {
  Q_OBJECT
 public:
  /// `open` and `back` are the owner's commands.
  StartView(QAction* open, QAction* back);

  /// Lists them anew, in the background.
  void reload();
  [[nodiscard]] Banner* banner() const { return banner_; }

 signals:
  void editRequested(const QString& file);
  void trainRequested(const QString& file);
  void runChosen(const QString& run);

 private:
  using Signal = void (StartView::*)(const QString&);

  void showShipped(const QList<Offer>& offers);
  QWidget* makePanel(const Offer& offer);
  void showList(QVBoxLayout* list, const QList<Offer>& offers, const QString& kind, Signal chosen,
                const QString& advice);

  Banner* banner_;
  QGridLayout* panels_;
  QVBoxLayout* recent_;
  QVBoxLayout* runs_;
  QVBoxLayout* examples_;
};

}  // namespace trainyard
