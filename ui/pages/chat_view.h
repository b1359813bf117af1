#pragma once

#include <QPointer>
#include <QWidget>

#include "ui/models/try_target.h"
#include "ui/process/chat_process.h"

class QCheckBox;
class QLabel;
class QPlainTextEdit;
class QStackedWidget;

namespace trainyard {

class ReplyPanel;
class SamplingForm;
class Transcript;

/// A chat with a checkpoint and its base model side by side. For a pretraining run, both models complete a text
/// instead.
class ChatView : public QWidget {
  Q_OBJECT
 public:
  ChatView();

  /// Ends the conversation and unloads the models.
  void setTarget(const TryTarget& target);
  /// Applies to models loaded from now on.
  void setOnCpu(bool onCpu) { onCpu_ = onCpu; }
  void unload();

 signals:
  void asked();

 protected:
  bool eventFilter(QObject* watched, QEvent* event) override;

 private:
  struct Side {
    ChatProcess process;
    QPointer<ReplyPanel> reply;
  };

  QLayout* makeComposer();
  void connectSide(Side& side);
  [[nodiscard]] bool isChat() const { return !target_.traits->is_completion(); }
  [[nodiscard]] bool isBusy() const { return base_.process.isBusy() || tuned_.process.isBusy(); }
  [[nodiscard]] bool settingsDiffer() const;
  void send();
  void newConversation();
  void refresh();

  TryTarget target_;
  bool onCpu_ = false;
  QStringList options_;  ///< The options that the chat started with. A running chat cannot change them.
  bool withBase_ = true;
  Side base_;
  Side tuned_;
  QAction* send_;
  QAction* stop_;
  QAction* newConversation_;
  QAction* unload_;
  QAction* settings_;
  Transcript* transcript_;
  QStackedWidget* views_;
  SamplingForm* sampling_;
  QCheckBox* compare_;
  QLabel* notice_;
  QPlainTextEdit* message_;
};

}  // namespace trainyard
