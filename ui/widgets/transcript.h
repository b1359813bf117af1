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
class ReplyCard : public QFrame {
  Q_OBJECT
 public:
  ReplyCard(const QString& speaker, bool highlighted);

  /// Its text is NAME + "Reply" and its remark NAME + "Remark". An empty name takes those away.
  void setNames(const QString& name);
  void add(const QString& more);
  /// A line under the text, until more of that comes.
  void setRemark(const QString& remark);
  void finish(const QString& remark);
  void fail(const QString& message);

 private:
  GrowingText* text_;
  QLabel* remark_;
};

/// Messages, each above its replies side by side. While it is scrolled to its end, it stays there.
class Transcript : public QScrollArea {
  Q_OBJECT
 public:
  Transcript();

  /// It takes the replies over.
  void addTurn(const QString& message, const QList<ReplyCard*>& replies);
  void clear();
  [[nodiscard]] bool isEmpty() const { return turns_.isEmpty(); }

 private:
  QBoxLayout* layout_;
  QList<QWidget*> turns_;
  bool follows_ = true;
};

}  // namespace trainyard
