#pragma once

#include <QFrame>

class QLineEdit;

namespace trainyard {

/// The sampling options of `trainyard chat` and `trainyard generate`. An empty field uses the default.
class SamplingForm : public QFrame {
  Q_OBJECT
 public:
  SamplingForm();

  /// Only a chat has a system message.
  void setChat(bool isChat);
  [[nodiscard]] QStringList options() const;
  /// The error of the first invalid field, or an empty string.
  [[nodiscard]] QString disabledReason() const;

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
    [[nodiscard]] bool isInvalid() const;
  };

  QLayout* makeField(Field field, const QString& initial, const QString& placeholder);

  QList<Field> fields_;
  QLineEdit* system_;
  QWidget* systemRow_;
};

}  // namespace trainyard
