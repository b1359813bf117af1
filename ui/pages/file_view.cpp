#include "ui/pages/file_view.h"

#include <QAction>
#include <QFileDialog>
#include <QJsonArray>
#include <QJsonDocument>
#include <QJsonObject>
#include <QStackedWidget>

#include "base/json.h"
#include "run/run_folder.h"
#include "ui/models/checkpoint_rows.h"
#include "ui/models/format.h"
#include "ui/support/background.h"
#include "ui/theme/icons.h"
#include "ui/widgets/banner.h"
#include "ui/widgets/class_scores_view.h"
#include "ui/widgets/parts.h"
#include "ui/widgets/transcript.h"

namespace trainyard {
namespace {

enum View : std::uint8_t { kTranscript, kVerdict, kClipAdvice, kImageAdvice };

/// A shard may hold thousands.
constexpr qsizetype kMostClips = 50;

QJsonObject objectIn(const QString& line) { return QJsonDocument::fromJson(line.toUtf8()).object(); }

QStringList readClasses(const QString& run) {
  const Json names = read_json(toPath(run) / run_files::kModel / "config.json").at("id2label");
  QStringList classes;
  for (std::size_t output = 0; output < names.size(); ++output) {
    classes += QString::fromStdString(names.at(std::to_string(output)).get<std::string>());
  }
  return classes;
}

}  // namespace

FileView::FileView()
    : choose_(command(this, "chooseFile", tr("Choose a file…"), icon("open", Ink::kOnAccent))),
      cancel_(command(this, "cancelFile", tr("Cancel"))),
      banner_(new Banner("tryBanner")),
      views_(new QStackedWidget),
      transcript_(new Transcript),
      verdict_(new VerdictView) {
  transcript_->setAccessibleName(tr("Transcripts"));
  views_->addWidget(transcript_);
  views_->addWidget(verdict_);
  views_->addWidget(emptyView("try", tr("Transcribe a clip"), tr("Choose a recording, or drop one on the window.")));
  views_->addWidget(emptyView("try", tr("Classify an image"), tr("Choose an image, or drop one on the window.")));
  auto* layout = column({row({banner_}, {kGap, 0, kGap, 0}), views_}, {0, 0, 0, 8});
  layout->setStretch(1, 1);
  setLayout(layout);
  connect(choose_, &QAction::triggered, this, &FileView::chooseFile);
  connect(cancel_, &QAction::triggered, this, &FileView::cancel);
}

void FileView::setTrial(const Trial& trial) {
  cancel();
  if (std::exchange(trial_, trial).run != trial.run) file_.clear();
  if (!file_.isEmpty()) {
    tryFile(file_);
    return;
  }
  transcript_->clear();
  views_->setCurrentIndex(hears() ? kClipAdvice : kImageAdvice);
}

void FileView::chooseFile() {
  const QString kinds =
      hears() ? tr("Recordings (*.wav *.flac *.mp3 *.ogg *.opus)") : tr("Images (*.png *.jpg *.jpeg *.bmp *.gif)");
  const QString path = QFileDialog::getOpenFileName(this, hears() ? tr("Transcribe") : tr("Classify"), file_,
                                                    kinds + ";;" + tr("All files (*)"));
  if (!path.isEmpty()) tryFile(path);
}

void FileView::cancel() {
  ++attempts_;
  banner_->hide();
  if (!running_) return;
  running_->disconnect(this);
  std::exchange(running_, nullptr)->cancel();
}

void FileView::tryFile(const QString& path) {
  cancel();
  file_ = QDir::current().absoluteFilePath(path);
  banner_->showProgress((hears() ? tr("Transcribing %1…") : tr("Classifying %1…")).arg(nameOf(file_)), -1, cancel_);
  running_ = Invocation::start(
      QStringList{hears() ? "transcribe" : "classify", trial_.run, file_, "--from", fromStep(trial_.step), "--json"} +
      deviceOptions(onCpu_));
  // Why a clip was left out comes before the error, which only counts such clips.
  const auto cause = std::make_shared<QString>();
  connect(running_, &Invocation::progressed, this, [this, cause](const QString& line, int percent) {
    if (percent >= 0) {
      banner_->showProgress(line, percent, cancel_);
    } else if (line.contains(file_)) {
      *cause = line + '\n';
    }
  });
  connect(running_, &Invocation::succeeded, this, hears() ? &FileView::showTranscripts : &FileView::showVerdict);
  connect(running_, &Invocation::failed, this,
          [this, cause](const Refusal& refusal) { banner_->showFailure(*cause + refusal.text()); });
  emit asked();
}

void FileView::showTranscripts(const QString& output) {
  banner_->hide();
  QList<QJsonObject> clips;
  for (const QString& line : output.split('\n')) {
    if (const QJsonObject clip = objectIn(line); clip.contains("text")) clips += clip;
  }
  for (const QJsonObject& clip : clips.mid(0, kMostClips)) {
    auto* reply = new ReplyPanel(trial_.name, true);
    transcript_->addTurn(clips.size() == 1 ? nameOf(file_) : clip["key"].toString(), {reply});
    reply->setNames("tuned");
    reply->add(clip["text"].toString());
    reply->finish(clip.contains("reference") ? tr("Said: %1").arg(clip["reference"].toString()) : QString());
  }
  if (clips.size() > kMostClips)
    banner_->showNote(tr("These are the first %1 of %2 clips.").arg(kMostClips).arg(clips.size()));
  views_->setCurrentIndex(kTranscript);
}

void FileView::showVerdict(const QString& output) {
  const QJsonObject first = objectIn(output.section('\n', 0, 0));
  const QString file = first["file"].toString();
  const qsizetype count = output.count('\n') + 1;
  const QString caption =
      dotted({count == 1 ? nameOf(file) : tr("The first of %1 in %2").arg(count).arg(nameOf(file_)), trial_.name});
  QList<double> probabilities;
  for (const QJsonValue share : first["probabilities"].toArray()) probabilities += share.toDouble();

  const auto work = [this, file, caption, probabilities, run = trial_.run, attempt = attempts_,
                     ratio = devicePixelRatioF()]() -> Continuation {
    return [this, caption, probabilities, attempt, image = readImage(file, ratio), classes = readClasses(run)] {
      if (attempt != attempts_) return;
      banner_->hide();
      verdict_->showVerdict(image, caption, classes, probabilities);
      views_->setCurrentIndex(kVerdict);
    };
  };
  inBackground(this, work, [this](const QString& message) { banner_->showFailure(message); });
}

}  // namespace trainyard
