#pragma once

#include <QFrame>

class QLineEdit;

namespace trainyard {

/// How replies are drawn, as the options of `trainyard chat` and `trainyard generate`. An empty field is left out.
class SamplingForm : public QFrame {
  Q_OBJECT
 public:
  SamplingForm();

  /// Only a chat has a system message.
  void setChat(bool isChat);
  [[nodiscard]] QStringList options() const;
  /// What is wrong with the first bad field; empty if none is.
  [[nodiscard]] QString obstacle() const;

 signals:
  void changed();

 private:
  struct Field {
    QString option;
    QString title;
    QString expected;
    bool (*accepts)(double);
    QLineEdit* edit = nullptr;

    [[nodiscard]] std::optional<double> value() const;
    [[nodiscard]] bool isBad() const;
  };

  QLayout* makeField(Field field, const QString& initial, const QString& placeholder);

  QList<Field> fields_;
  QLineEdit* system_;
  QWidget* systemRow_;
};

}  // namespace trainyard
