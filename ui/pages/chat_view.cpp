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
    : send_(command(this, "send", tr("Send"), icon("send", Ink::kOnAccent))),
      stop_(command(this, "stopReply", tr("Stop reply"), icon("stop"), QKeySequence(Qt::Key_Escape))),
      startOver_(command(this, "newConversation", tr("New conversation"), icon("new"))),
      unload_(command(this, "unloadModels", tr("Unload"), icon("close"))),
      settings_(command(this, "sampling", tr("Sampling"), icon("right"))),
      transcript_(new Transcript),
      views_(new QStackedWidget),
      sampling_(new SamplingForm),
      compare_(new QCheckBox(tr("Beside the base model"))),
      notice_(paragraph({}, "notice")),
      message_(new QPlainTextEdit) {
  transcript_->setAccessibleName(tr("Conversation"));
  views_->addWidget(transcript_);
  views_->addWidget(emptyView("try", tr("See what the training changed"),
                              tr("Both models get your message in the template that the run trained with.")));
  views_->addWidget(emptyView("try", tr("Let it continue a text"),
                              tr("This run trained on plain text. Write a beginning, and both models go on from it.")));
  auto* layout = column({views_, frame("rule"), makeComposer()}, {}, 0);
  layout->setStretch(0, 1);
  setLayout(layout);

  connectSide(base_);
  connectSide(tuned_);
  connect(send_, &QAction::triggered, this, &ChatView::send);
  connect(startOver_, &QAction::triggered, this, &ChatView::startOver);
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
  auto* tools =
      row({button(settings_, "quiet"), compare_, kStretch, button(unload_, "quiet"), button(startOver_, "quiet")});
  return column({tools, sampling_, notice_, input}, {kGap, 6, kGap, kGap});
}

void ChatView::connectSide(Side& side) {
  const Speaker* speaker = &side.speaker;
  connect(stop_, &QAction::triggered, speaker, &Speaker::stop);
  const auto tell = [this, &side](void (ReplyPanel::*show)(const QString&)) {
    return [this, &side, show](const QString& text) {
      if (side.reply) (side.reply->*show)(text);
      refresh();
    };
  };
  connect(speaker, &Speaker::progressed, this, tell(&ReplyPanel::setRemark));
  connect(speaker, &Speaker::spoke, this, tell(&ReplyPanel::add));
  connect(speaker, &Speaker::replied, this, tell(&ReplyPanel::finish));
  connect(speaker, &Speaker::failed, this, tell(&ReplyPanel::fail));
}

bool ChatView::eventFilter(QObject* watched, QEvent* event) {
  if (event->type() != QEvent::KeyPress) return QWidget::eventFilter(watched, event);
  const auto* key = static_cast<QKeyEvent*>(event);
  const bool sends =
      (key->key() == Qt::Key_Return || key->key() == Qt::Key_Enter) && !key->modifiers().testFlag(Qt::ShiftModifier);
  if (sends) send_->trigger();
  return sends;
}

void ChatView::setTrial(const Trial& trial) {
  trial_ = trial;
  sampling_->setChat(isChat());
  message_->setPlaceholderText(isChat() ? tr("Write a message. Return sends it, and Shift+Return begins a new line.")
                                        : tr("Begin a text. Return sends it, and Shift+Return begins a new line."));
  unload();
}

void ChatView::unload() {
  base_.speaker.unload();
  tuned_.speaker.unload();
  transcript_->clear();
  refresh();
}

bool ChatView::settingsDiffer() const { return sampling_->options() != options_ || compare_->isChecked() != withBase_; }

void ChatView::startOver() {
  for (Side* side : {&base_, &tuned_}) {
    if (side->speaker.isBusy()) side->speaker.unload();
    side->speaker.forget();
  }
  transcript_->clear();
  refresh();
  message_->setFocus();
}

void ChatView::send() {
  if ((transcript_->isEmpty() || !isChat()) && settingsDiffer()) {
    base_.speaker.unload();
    tuned_.speaker.unload();
    options_ = sampling_->options();
    withBase_ = compare_->isChecked();
  }
  const QString message = message_->toPlainText();
  QList<ReplyPanel*> replies;
  if (withBase_) {
    replies += base_.reply = new ReplyPanel(tr("Base model"), false);
    base_.reply->setNames("base");
  }
  replies += tuned_.reply = new ReplyPanel(trial_.name, true);
  tuned_.reply->setNames("tuned");
  transcript_->addTurn(message, replies);

  const QStringList start = isChat() ? QStringList{"chat", trial_.run} : QStringList{"generate", trial_.run, "--raw"};
  const QStringList options = options_ + deviceOptions(onCpu_);
  if (withBase_) base_.speaker.ask(start + QStringList{"--base"} + options, message);
  tuned_.speaker.ask(start + QStringList{"--from", fromStep(trial_.step)} + options, message);
  message_->clear();
  refresh();
  emit asked();
}

void ChatView::refresh() {
  const bool any = !transcript_->isEmpty();
  views_->setCurrentIndex(any ? kTranscript : (isChat() ? kChatAdvice : kTextAdvice));

  QString obstacle = sampling_->obstacle();
  const bool isStale = any && isChat() && settingsDiffer();
  notice_->setText(obstacle.isEmpty() && isStale ? tr("These settings apply from the next conversation on.")
                                                 : obstacle);
  notice_->setHidden(notice_->text().isEmpty());

  if (obstacle.isEmpty() && message_->toPlainText().trimmed().isEmpty()) obstacle = tr("Write something first.");
  setAvailable(send_, isBusy() ? tr("Wait for the replies, or stop them.") : obstacle);
  setAvailable(stop_, isBusy() ? QString() : tr("No reply is under way."));
  setAvailable(startOver_, any ? QString() : tr("Nothing has been said yet."));
  const bool isLoaded = base_.speaker.isLoaded() || tuned_.speaker.isLoaded();
  setAvailable(unload_, isLoaded ? QString() : tr("No model is loaded."));
  if (isLoaded) unload_->setToolTip(tr("Ends the conversation, and frees the memory that the models hold."));
}

}  // namespace trainyard
