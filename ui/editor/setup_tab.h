#pragma once

#include <QWidget>

#include "ui/recipes/column_roles.h"

class QComboBox;
class QLabel;
class QTableView;

namespace trainyard {

class Banner;
class ColumnPicker;
class LivePlan;
class RecipeDocument;
class RecipeDraft;
class RowPreview;
class SettingField;
class TableModel;

/// The data half of "New from my data": the file as a table, its encoding, task, columns and validation split, and the
/// loss mask of the selected row. It edits the same draft as the form.
class SetupTab : public QWidget {
  Q_OBJECT
 public:
  SetupTab(RecipeDocument* document, LivePlan* plan);

  [[nodiscard]] const DataTable& dataTable() const { return table_; }
  /// Reads the data again, for a newly opened recipe.
  void reset();

 signals:
  void tableChanged();

 protected:
  void showEvent(QShowEvent* event) override;

 private:
  QWidget* makeDataPanel();
  void connectControls();
  void follow();
  void showTable(DataTable table);
  void showEncodings();
  void editRoles(const PickedColumns& roles, const QString& mergeKey = {});
  void useGuess(const PickedColumns& roles);
  void edit(const Recipe& changed, const QString& mergeKey = {});
  void showTasks(TableFormat format);
  void showPickers(bool picks);
  void refresh();

  RecipeDraft* draft_;
  LivePlan* plan_;
  DataTable table_;
  TableFormat format_ = TableFormat::kUnknown;
  QString loaded_;  ///< The data settings that the table is read with.
  bool hasBadRows_ = false;
  QList<Task> listedTasks_;

  QLabel* title_;
  QLabel* size_;
  Banner* banner_;
  TableModel* rows_;
  QTableView* view_;
  QComboBox* encoding_;
  QWidget* encodingRow_;
  QLabel* formatNote_;
  QAction* chooseColumns_;
  QWidget* formatRow_;
  QComboBox* task_;
  QWidget* taskRow_;
  ColumnPicker* prompt_;
  ColumnPicker* response_;
  ColumnPicker* chosen_;
  ColumnPicker* rejected_;
  ColumnPicker* label_;
  ColumnPicker* system_;
  ColumnPicker* ignored_;
  SettingField* teacher_;
  SettingField* rewards_;
  SettingField* badRows_;
  SettingField* split_;
  QLabel* heldOut_;
  RowPreview* preview_;
};

}  // namespace trainyard
