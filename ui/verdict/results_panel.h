#pragma once

#include <QFrame>

#include "modalities/traits.h"
#include "recipe/recipe.h"
#include "ui/verdict/result_model.h"

class QActionGroup;
class QLabel;
class QLineEdit;
class QTableView;

namespace trainyard {

class RowDetailView;

/// Every row of an evaluation, with filters and a search box, above the selected row in full.
class ResultsPanel : public QFrame {
  Q_OBJECT
 public:
  ResultsPanel();

  /// Reads the rows in the background.
  void showEvaluation(const StoredEvaluation& stored, const Recipe& recipe);
  /// Shows the rows with this outcome, and clears the search.
  void showOutcome(Outcome outcome);
  /// Why the evaluated checkpoint cannot be tried, or empty.
  void setTryDisabledReason(const QString& reason);

  [[nodiscard]] QTableView* view() const { return table_; }

 signals:
  void tryRequested(const trainyard::RowResult& row);

 private:
  QLayout* makeFilters();
  void makeTable();
  void showCounts(const Summary& summary);
  void arrangeColumns(const Summary& summary);
  /// What only the rows themselves tell: how many were answered, and whether any has a reference.
  void fitToRows(const Evaluation& evaluation);
  [[nodiscard]] ResultFilter filter() const;
  void showStatus(const QString& text, const char* role = "muted");
  void showFiltered();
  void showSelection();

  std::filesystem::path folder_;
  std::int64_t total_ = 0;
  const ModalityTraits* traits_ = &traits_of({});
  QString tryDisabledReason_;
  ResultModel* model_;
  QTableView* table_;
  QActionGroup* filters_;
  QAction* all_ = nullptr;
  QAction* answered_ = nullptr;
  QAction* trainedOn_ = nullptr;
  std::map<Outcome, QAction*> byOutcome_;
  QAction* try_;
  QLineEdit* search_;
  QLabel* count_;
  QLabel* status_;
  RowDetailView* detail_;
  QWidget* body_ = nullptr;
};

}  // namespace trainyard
