#pragma once

#include <QWidget>

#include <functional>
#include "ui/recipes/recipe_files.h"

class QGridLayout;
class QVBoxLayout;

namespace trainyard {

class Banner;

/// Opens a file dialog, and calls `chosen` once it has closed with a file.
void chooseDataFile(QWidget* parent, const std::function<void(const QString&)>& chosen);

/// The start page: "New from my data", the shipped recipes, recent recipes and earlier runs.
class StartView : public QWidget {
  Q_OBJECT
 public:
  /// `open` and `back` are the owner's actions.
  StartView(QAction* open, QAction* back);

  /// Reloads the lists in the background.
  void reload();
  [[nodiscard]] Banner* banner() const { return banner_; }

 signals:
  void dataChosen(const QString& file);
  void editRequested(const QString& file);
  void trainRequested(const QString& file);
  void runChosen(const QString& run);

 private:
  using Signal = void (StartView::*)(const QString&);

  QWidget* makeDataPanel();
  void showShipped(const QList<RecipeEntry>& entries);
  QLayout* makeButtons(const RecipeEntry& recipe, const char* role);
  QWidget* makePanel(const RecipeEntry& recipe);
  QWidget* makeLine(const RecipeEntry& recipe);
  void showList(QVBoxLayout* list, const QList<RecipeEntry>& entries, const QString& kind, Signal chosen,
                const QString& advice);

  Banner* banner_;
  QGridLayout* panels_;
  QVBoxLayout* objectives_;
  QVBoxLayout* recent_;
  QVBoxLayout* runs_;
  QVBoxLayout* examples_;
};

}  // namespace trainyard
