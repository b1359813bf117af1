#pragma once

#include <QFrame>
#include <QScrollArea>
#include <QTextEdit>

class QBoxLayout;
class QLabel;

namespace trainyard {

/// Plain text that is as high as it needs to be. Unlike a label, it breaks a word that is longer than a line.
class GrowingText : public QTextEdit {
  Q_OBJECT
  Q_PROPERTY(QString text READ toPlainText)
 public:
  GrowingText();

  /// Leaves the reader's selection alone.
  void add(const QString& more);
};

/// One model's answer to one message.
class ReplyPanel : public QFrame {
  Q_OBJECT
 public:
  ReplyPanel(const QString& speaker, bool highlighted);

  /// Its text is NAME + "Reply" and its remark NAME + "Remark". An empty name takes those away.
  void setNames(const QString& name);
  void add(const QString& more);
  /// What the model is busy with.
  void setRemark(const QString& remark);
  void finish(const QString& remark);
  void fail(const QString& message);

 private:
  GrowingText* text_;
  QLabel* remark_;
};

/// Messages, each above its replies side by side. It scrolls until the last message is at its top, so that a
/// model that rambles does not carry the other's reply out of view. Scrolled to its end by hand, it stays there.
class Transcript : public QScrollArea {
  Q_OBJECT
 public:
  Transcript();

  /// It takes the replies over.
  void addTurn(const QString& message, const QList<ReplyPanel*>& replies);
  void clear();
  [[nodiscard]] bool isEmpty() const { return turns_.isEmpty(); }

 private:
  enum class Follows : std::uint8_t { kNothing, kLastTurn, kEnd };

  QBoxLayout* layout_;
  QList<QWidget*> turns_;
  Follows follows_ = Follows::kLastTurn;
};

}  // namespace trainyard
