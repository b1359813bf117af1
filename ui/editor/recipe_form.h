#pragma once

#include <QMap>
#include <QWidget>

class QLabel;
class QLineEdit;
class QScrollArea;

namespace trainyard {

class RecipeDraft;
class SettingField;
struct Setting;

/// A field for every row of the settings table: the basic ones first, then the rest by section, collapsed and built on
/// first use. The focused field's help is shown below.
class RecipeForm : public QWidget {
  Q_OBJECT
 public:
  explicit RecipeForm(RecipeDraft* draft);

  /// The field that filters the form, collapsed settings included. The owner adds it to a layout.
  [[nodiscard]] QLineEdit* searchField() const { return search_; }
  /// Expands the form if needed, and focuses the setting's field.
  void reveal(const QString& key);

 private:
  QLayout* addPanel(QLayout* page, const QString& title);
  void addField(const Setting& setting, QLayout* panel);
  void addAdvancedFields();
  void filter();
  void refresh();

  RecipeDraft* draft_;
  QLineEdit* search_;
  QAction* more_;
  QWidget* moreButton_;
  QWidget* picker_ = nullptr;
  QWidget* advanced_;
  QLabel* searchNote_;
  QLabel* help_;
  QScrollArea* area_ = nullptr;
  QList<QWidget*> panels_;
  QMap<QString, SettingField*> fields_;
};

}  // namespace trainyard
