#pragma once

#include <QFrame>
#include <QTimer>

#include "ui/recipes/data_table.h"
#include "ui/recipes/model_choices.h"

class QLabel;
class QListView;

namespace trainyard {

class RecipeDraft;
class SettingField;
class TableModel;

/// Chooses the draft's model from a list that says what fits on this machine, or by name, and how it is fine-tuned.
class ModelPanel : public QFrame {
  Q_OBJECT
 public:
  /// A teacher is chosen from the same list, without a method.
  enum class Purpose : std::uint8_t { kModel, kTeacher };

  explicit ModelPanel(RecipeDraft* draft, Purpose purpose = Purpose::kModel);

  /// Gives the field a button that opens the panel in a dialog.
  static void offerBeside(SettingField* field, RecipeDraft* draft, Purpose purpose);

  /// The rows whose length the models are planned for. `table` must outlive the panel.
  void setData(const DataTable* table);

 protected:
  void showEvent(QShowEvent* event) override;

 private:
  QWidget* makeMethods();
  [[nodiscard]] const char* key() const { return isTeacher_ ? "objective.teacher" : "model.source"; }
  [[nodiscard]] qint64 tokens() const;
  void follow();
  void load();
  void showChoices(const QList<ModelChoice>& choices);
  void choose(const QString& name, Method method);
  void refresh();

  RecipeDraft* draft_;
  bool isTeacher_;
  const DataTable* data_ = nullptr;
  QList<ModelChoice> choices_;
  QString loaded_;  ///< The settings that the choices are planned with.
  QTimer debounce_;
  bool syncing_ = false;
  QLabel* note_;
  TableModel* rows_;
  QListView* view_;
  SettingField* from_;
  QList<QAction*> methods_;
};

}  // namespace trainyard
