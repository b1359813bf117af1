#pragma once

#include <QWidget>

#include "ui/recipes/data_table.h"

class QLineEdit;

namespace trainyard {

/// A role's text, beside a menu that ticks the table's columns in and out of it.
class ColumnPicker : public QWidget {
  Q_OBJECT
 public:
  /// kTemplate joins columns into a text with {columns}, and kNames lists them with commas.
  enum class Kind : std::uint8_t { kTemplate, kNames };

  /// `name` is the object name of the text field. `table` must outlive the picker.
  ColumnPicker(const QString& name, const QString& title, const QString& placeholder, const DataTable* table,
               Kind kind = Kind::kTemplate);

  [[nodiscard]] QString value() const;
  void setValue(const QString& value);
  void setTitle(const QString& title, const QString& placeholder);

 signals:
  void edited();

 private:
  [[nodiscard]] QStringList picked() const;
  void showMenu();
  void toggle(const QString& column);

  const DataTable* table_;
  Kind kind_;
  QLineEdit* field_;
  QWidget* button_ = nullptr;
};

}  // namespace trainyard
