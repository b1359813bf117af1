#pragma once

#include <QMap>
#include <QWidget>

class QLabel;
class QScrollArea;

namespace trainyard {

class RecipeDraft;
class SettingField;

/// Every row of the settings table: the basic ones first, and the rest by section, folded away. Under them is the help
/// of the field that has the focus.
class RecipeForm : public QWidget {
  Q_OBJECT
 public:
  explicit RecipeForm(RecipeDraft* draft);

 private:
  void addFields(RecipeDraft* draft, QLayout* basic, QLayout* advanced);
  void reveal(const QString& key);

  QAction* more_;
  QWidget* advanced_;
  QLabel* help_;
  QScrollArea* area_ = nullptr;
  QMap<QString, SettingField*> fields_;
};

}  // namespace trainyard
