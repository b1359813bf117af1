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

/// Every row of the settings table: the basic ones first, and the rest by section, folded away and built when first
/// needed. Under them is the help of the field that has the focus.
class RecipeForm : public QWidget {
  Q_OBJECT
 public:
  explicit RecipeForm(RecipeDraft* draft);

  /// Narrows the form to the settings that match, folded or not. The owner gives it a place.
  [[nodiscard]] QLineEdit* searchField() const { return search_; }
  /// Unfolds the setting's field, and gives it the focus.
  void reveal(const QString& key);

 private:
  QLayout* addPanel(QLayout* page, const QString& title);
  void addField(const Setting& setting, QLayout* panel);
  void addFoldedFields();
  void filter();
  void refresh();

  RecipeDraft* draft_;
  QLineEdit* search_;
  QAction* more_;
  QWidget* moreButton_;
  QWidget* picker_ = nullptr;
  QWidget* advanced_;
  QLabel* elsewhere_;
  QLabel* help_;
  QScrollArea* area_ = nullptr;
  QList<QWidget*> panels_;
  QMap<QString, SettingField*> fields_;
};

}  // namespace trainyard
