#pragma once

#include <QPointer>
#include <QWidget>

#include "ui/models/chat_process.h"
#include "ui/models/try_target.h"

class QCheckBox;
class QLabel;
class QPlainTextEdit;
class QStackedWidget;

namespace trainyard {

class ReplyPanel;
class SamplingForm;
class Transcript;

/// A conversation with a checkpoint and its base model side by side; after pre-training, texts that both continue.
class ChatView : public QWidget {
  Q_OBJECT
 public:
  ChatView();

  /// Ends the conversation and unloads the models.
  void setTrial(const Trial& trial);
  /// For the models that are loaded from now on.
  void setOnCpu(bool onCpu) { onCpu_ = onCpu; }
  void unload();

 signals:
  void asked();

 protected:
  bool eventFilter(QObject* watched, QEvent* event) override;

 private:
  struct Side {
    Speaker speaker;
    QPointer<ReplyPanel> reply;
  };

  QLayout* makeComposer();
  void connectSide(Side& side);
  [[nodiscard]] bool isChat() const { return trial_.task != Task::kPretrain; }
  [[nodiscard]] bool isBusy() const { return base_.speaker.isBusy() || tuned_.speaker.isBusy(); }
  [[nodiscard]] bool settingsDiffer() const;
  void send();
  void startOver();
  void refresh();

  Trial trial_;
  bool onCpu_ = false;
  QStringList options_;  ///< Those that the conversation began with, since a chat cannot change them.
  bool withBase_ = true;
  Side base_;
  Side tuned_;
  QAction* send_;
  QAction* stop_;
  QAction* startOver_;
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
