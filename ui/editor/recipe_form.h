#pragma once

#include <QMap>
#include <QSet>
#include <QWidget>

class QLabel;
class QLineEdit;
class QScrollArea;

namespace trainyard {

class GpuPicker;
class RecipeDraft;
class SettingField;
struct Setting;

/// The settings table as fields, by section. It shows the basic settings and every one that is set or wrong. The rest
/// are built on first use. The focused field's help is shown below.
class RecipeForm : public QWidget {
  Q_OBJECT
 public:
  explicit RecipeForm(RecipeDraft* draft);

  /// The search field and the switch that shows every setting. The owner adds them to a layout.
  [[nodiscard]] QWidget* tools() const { return tools_; }
  /// Shows and focuses the setting's field.
  void reveal(const QString& key);
  /// Goes back to the top of the first form, for a newly opened recipe.
  void reset();

 private:
  [[nodiscard]] bool isInFirstForm(const Setting& setting) const;
  SettingField* addField(const Setting& setting);
  void refresh();
  void showSearchNote(bool showsAny);

  RecipeDraft* draft_;
  QLineEdit* search_;
  QAction* more_;
  QWidget* tools_;
  GpuPicker* picker_;
  QLabel* searchNote_;
  QLabel* help_;
  QScrollArea* area_ = nullptr;
  QMap<QString, QWidget*> panels_;  ///< By title.
  QMap<QString, SettingField*> fields_;
  QSet<QString> kept_;  ///< Once shown, a field stays, or it would vanish as its default is typed.
};

}  // namespace trainyard
