#include "ui/models/checkpoint_inspector.h"

#include <QDateTime>
#include <QFileInfo>
#include <QJsonDocument>
#include <QJsonObject>

#include "run/checkpoints/maintenance.h"
#include "run/checkpoints/manifest.h"
#include "ui/support/background.h"

namespace trainyard {
namespace {

/// Arrow keys pass over checkpoints without reading them.
constexpr int kSettleMilliseconds = 150;

CheckpointFacts factsOf(const Checkpoint& checkpoint) {
  const std::optional<std::string> damage = find_damage(checkpoint, Scrutiny::kSizes);
  CheckpointFacts facts{damage ? Integrity::kDamaged : Integrity::kSizesMatch,
                        QString::fromStdString(damage.value_or(""))};
  const QDateTime written = QFileInfo(fromPath(checkpoint.path / kManifestName)).lastModified();
  if (written.isValid()) facts.savedAt = static_cast<double>(written.toSecsSinceEpoch());
  return facts;
}

QJsonArray arrayIn(const QString& output) { return QJsonDocument::fromJson(output.toUtf8()).array(); }

}  // namespace

CheckpointInspector::CheckpointInspector() {
  settle_.setSingleShot(true);
  settle_.setInterval(kSettleMilliseconds);
  connect(&settle_, &QTimer::timeout, this, &CheckpointInspector::startReading);
}

CheckpointInspector::~CheckpointInspector() { stopReading(); }

void CheckpointInspector::survey(const QString& run, const QList<Checkpoint>& checkpoints) {
  // A run that went back writes another checkpoint at the same step.
  for (const Checkpoint& before : std::as_const(checkpoints_)) {
    const std::int64_t step = before.position.step;
    const Checkpoint* now = run == run_ ? checkpointAt(checkpoints, step) : nullptr;
    constexpr auto kChecksum = &CheckpointFile::checksum;
    if (now != nullptr && std::ranges::equal(before.files, now->files, {}, kChecksum, kChecksum)) continue;
    sizes_.remove(step);
    checked_.remove(step);
    tensors_.remove(step);
    if (step_ == step) inspect(std::nullopt);
  }
  if (std::exchange(run_, run) != run) unreadable_.clear();
  checkpoints_ = checkpoints;
  readSizes();
}

void CheckpointInspector::readSizes() {
  surveyIsStale_ = surveying_;
  if (surveying_ || run_.isEmpty()) return;
  surveying_ = true;
  const auto work = [this, run = run_, checkpoints = checkpoints_]() -> Continuation {
    FactsByStep sizes;
    for (const Checkpoint& checkpoint : checkpoints) {
      // One that rotation takes meanwhile is not damaged.
      if (Checkpoint claimed = checkpoint; claim_checkpoint(claimed)) {
        sizes.insert(checkpoint.position.step, factsOf(claimed));
      }
    }
    QStringList unreadable;
    for (const std::string& problem : unreadable_checkpoints(toPath(run)))
      unreadable += QString::fromStdString(problem);
    return [this, run, sizes, unreadable] {
      surveying_ = false;
      if (run == run_) {
        sizes_ = sizes;
        unreadable_ = unreadable;
        emit found();
      }
      if (surveyIsStale_) readSizes();
    };
  };
  inBackground(this, work, [this](const QString& message) {
    surveying_ = false;
    unreadable_ = QStringList{message};
    emit found();
    if (surveyIsStale_) readSizes();
  });
}

void CheckpointInspector::inspect(std::optional<std::int64_t> step) {
  if (std::exchange(step_, step) == step) return;
  stopReading();
  if (step) settle_.start();
}

void CheckpointInspector::inspectAgain() {
  if (!step_) return;
  stopReading();
  checked_.remove(*step_);
  tensors_.remove(*step_);
  readSizes();
  startReading();
  emit found();
}

void CheckpointInspector::startReading() {
  const std::int64_t step = *step_;
  if (!checked_.contains(step)) {
    checkProgress_ = tr("Checking the checksums…");
    connect(read({"checkpoints", run_, "--from", fromStep(step), "--checksums", "--json"}, &checkProgress_),
            &Invocation::succeeded, this, [this, step](const QString& output) {
              checked_.insert(step, arrayIn(output).at(0).toObject().value("damage").toString());
              emit found();
            });
  }
  if (!tensors_.value(step).list) {
    tensorProgress_ = tr("Reading the tensors…");
    const Invocation* reading = read({"tensors", run_, "--from", fromStep(step), "--json"}, &tensorProgress_);
    connect(reading, &Invocation::succeeded, this, [this, step](const QString& output) {
      tensors_.insert(step, {.list = arrayIn(output)});
      emit found();
    });
    connect(reading, &Invocation::failed, this, [this, step](const Refusal& refusal) {
      tensors_.insert(step, {.problem = refusal.text()});
      emit found();
    });
  }
  emit progressed();
}

Invocation* CheckpointInspector::read(const QStringList& arguments, QString* progress) {
  Invocation* invocation = Invocation::startQuietly(arguments);
  reading_.append(invocation);
  const auto report = [this, progress](const QString& line) {
    *progress = line;
    emit progressed();
  };
  connect(invocation, &Invocation::progressed, this, [report](const QString& line, int percent) {
    if (percent >= 0) report(line);
  });
  connect(invocation, &Invocation::succeeded, this, [report] { report({}); });
  connect(invocation, &Invocation::failed, this, [report] { report({}); });
  return invocation;
}

void CheckpointInspector::stopReading() {
  settle_.stop();
  for (Invocation* invocation : std::exchange(reading_, {})) {
    if (invocation == nullptr) continue;
    invocation->disconnect(this);
    invocation->cancel();
  }
  checkProgress_.clear();
  tensorProgress_.clear();
}

FactsByStep CheckpointInspector::facts() const {
  FactsByStep facts = sizes_;
  for (const auto& [step, damage] : checked_.asKeyValueRange()) {
    CheckpointFacts& known = facts[step];
    if (known.integrity == Integrity::kDamaged) continue;
    known.integrity = damage.isEmpty() ? Integrity::kVerified : Integrity::kDamaged;
    known.damage = damage;
  }
  return facts;
}

QString CheckpointInspector::progress() const { return tensorProgress_.isEmpty() ? checkProgress_ : tensorProgress_; }

}  // namespace trainyard
