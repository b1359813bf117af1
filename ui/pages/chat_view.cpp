#include "ui/pages/chat_view.h"

#include <QAction>
#include <QCheckBox>
#include <QKeyEvent>
#include <QPlainTextEdit>
#include <QStackedWidget>

#include "ui/models/checkpoint_rows.h"
#include "ui/theme/icons.h"
#include "ui/widgets/parts.h"
#include "ui/widgets/sampling_form.h"
#include "ui/widgets/transcript.h"

namespace trainyard {
namespace {

enum View : std::uint8_t { kTranscript, kChatAdvice, kTextAdvice };

}  // namespace

ChatView::ChatView()
    : send_(command(this, "send", tr("Send"), icon("send", ColorRole::kOnAccent))),
      stop_(command(this, "stopReply", tr("Stop reply"), icon("stop"), QKeySequence(Qt::Key_Escape))),
      newConversation_(command(this, "newConversation", tr("New conversation"), icon("new"))),
      unload_(command(this, "unloadModels", tr("Unload"), icon("close"))),
      settings_(command(this, "sampling", tr("Sampling"), icon("right"))),
      transcript_(new Transcript),
      views_(new QStackedWidget),
      sampling_(new SamplingForm),
      compare_(new QCheckBox(tr("Compare with the base model"))),
      notice_(paragraph({}, "notice")),
      message_(new QPlainTextEdit) {
  transcript_->setAccessibleName(tr("Conversation"));
  views_->addWidget(transcript_);
  views_->addWidget(emptyView("try", tr("See what training changed"),
                              tr("Both models get your message in the run's chat template.")));
  views_->addWidget(emptyView("try", tr("Complete a text"),
                              tr("This run trained on plain text. Enter a prompt, and both models continue it.")));
  auto* layout = column({views_, frame("rule"), makeComposer()}, {}, 0);
  layout->setStretch(0, 1);
  setLayout(layout);

  connectSide(base_);
  connectSide(tuned_);
  connect(send_, &QAction::triggered, this, &ChatView::send);
  connect(newConversation_, &QAction::triggered, this, &ChatView::newConversation);
  connect(unload_, &QAction::triggered, this, &ChatView::unload);
  connect(settings_, &QAction::triggered, this, [this] {
    sampling_->setVisible(sampling_->isHidden());
    settings_->setIcon(icon(sampling_->isHidden() ? "right" : "down"));
  });
  connect(sampling_, &SamplingForm::changed, this, &ChatView::refresh);
  connect(compare_, &QCheckBox::toggled, this, &ChatView::refresh);
  connect(message_, &QPlainTextEdit::textChanged, this, &ChatView::refresh);
  refresh();
}

QLayout* ChatView::makeComposer() {
  sampling_->hide();
  notice_->setObjectName("chatNotice");
  compare_->setObjectName("compareWithBase");
  compare_->setChecked(true);
  setRole(message_, "field");
  message_->setObjectName("message");
  message_->setAccessibleName(tr("Message"));
  message_->setTabChangesFocus(true);
  message_->setFixedHeight(72);
  message_->installEventFilter(this);
  setFocusProxy(message_);
  auto* buttons = column({button(send_, "primary"), button(stop_)}, {}, 6);
  for (int i = 0; i < buttons->count(); ++i) {
    buttons->itemAt(i)->widget()->setSizePolicy(QSizePolicy::Preferred, QSizePolicy::Fixed);
  }
  auto* input = row({message_, buttons});
  input->setStretch(0, 1);
  auto* tools = row(
      {button(settings_, "quiet"), compare_, kStretch, button(unload_, "quiet"), button(newConversation_, "quiet")});
  return column({tools, sampling_, notice_, input}, {kGap, 6, kGap, kGap});
}

void ChatView::connectSide(Side& side) {
  const ChatProcess* process = &side.process;
  connect(stop_, &QAction::triggered, process, &ChatProcess::stop);
  const auto forwardTo = [this, &side](void (ReplyPanel::*show)(const QString&)) {
    return [this, &side, show](const QString& text) {
      if (side.reply) (side.reply->*show)(text);
      refresh();
    };
  };
  connect(process, &ChatProcess::progressed, this, forwardTo(&ReplyPanel::setNote));
  connect(process, &ChatProcess::textGenerated, this, forwardTo(&ReplyPanel::add));
  connect(process, &ChatProcess::replied, this, forwardTo(&ReplyPanel::finish));
  connect(process, &ChatProcess::failed, this, forwardTo(&ReplyPanel::fail));
}

bool ChatView::eventFilter(QObject* watched, QEvent* event) {
  if (event->type() != QEvent::KeyPress) return QWidget::eventFilter(watched, event);
  const auto* key = static_cast<QKeyEvent*>(event);
  const bool sends =
      (key->key() == Qt::Key_Return || key->key() == Qt::Key_Enter) && !key->modifiers().testFlag(Qt::ShiftModifier);
  if (sends) send_->trigger();
  return sends;
}

void ChatView::setTarget(const TryTarget& target) {
  target_ = target;
  sampling_->setChat(isChat());
  message_->setPlaceholderText(isChat() ? tr("Type a message. Return sends it, and Shift+Return adds a line.")
                                        : tr("Type a prompt. Return sends it, and Shift+Return adds a line."));
  unload();
}

void ChatView::unload() {
  base_.process.unload();
  tuned_.process.unload();
  transcript_->clear();
  refresh();
}

bool ChatView::settingsDiffer() const { return sampling_->options() != options_ || compare_->isChecked() != withBase_; }

void ChatView::newConversation() {
  for (Side* side : {&base_, &tuned_}) {
    if (side->process.isBusy()) side->process.unload();
    side->process.clearHistory();
  }
  transcript_->clear();
  refresh();
  message_->setFocus();
}

void ChatView::send() {
  if ((transcript_->isEmpty() || !isChat()) && settingsDiffer()) {
    base_.process.unload();
    tuned_.process.unload();
    options_ = sampling_->options();
    withBase_ = compare_->isChecked();
  }
  const QString message = message_->toPlainText();
  QList<ReplyPanel*> replies;
  if (withBase_) {
    replies += base_.reply = new ReplyPanel(tr("Base model"), false);
    base_.reply->setNames("base");
  }
  replies += tuned_.reply = new ReplyPanel(target_.name, true);
  tuned_.reply->setNames("tuned");
  transcript_->addTurn(message, replies);

  const QStringList start = isChat() ? QStringList{"chat", target_.run} : QStringList{"generate", target_.run, "--raw"};
  const QStringList options = options_ + deviceOptions(onCpu_);
  if (withBase_) base_.process.ask(start + QStringList{"--base"} + options, message);
  tuned_.process.ask(start + QStringList{"--from", fromStep(target_.step)} + options, message);
  message_->clear();
  refresh();
  emit asked();
}

void ChatView::refresh() {
  const bool any = !transcript_->isEmpty();
  views_->setCurrentIndex(any ? kTranscript : (isChat() ? kChatAdvice : kTextAdvice));

  QString disabledReason = sampling_->disabledReason();
  const bool isStale = any && isChat() && settingsDiffer();
  notice_->setText(disabledReason.isEmpty() && isStale ? tr("These settings take effect in the next conversation.")
                                                       : disabledReason);
  notice_->setHidden(notice_->text().isEmpty());

  if (disabledReason.isEmpty() && message_->toPlainText().trimmed().isEmpty())
    disabledReason = tr("Type a message first.");
  setDisabledReason(send_, isBusy() ? tr("Wait for the replies, or stop them.") : disabledReason);
  setDisabledReason(stop_, isBusy() ? QString() : tr("No reply is being generated."));
  setDisabledReason(newConversation_, any ? QString() : tr("The conversation is empty."));
  const bool isLoaded = base_.process.isLoaded() || tuned_.process.isLoaded();
  setDisabledReason(unload_, isLoaded ? QString() : tr("No model is loaded."));
  if (isLoaded) unload_->setToolTip(tr("Ends the conversation and frees the models' memory."));
}

}  // namespace trainyard
