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

/// Lets the arrow keys pass over checkpoints without reading each one.
constexpr int kDebounceMilliseconds = 150;

CheckpointHealth readHealth(const Checkpoint& checkpoint) {
  const std::optional<std::string> damage = find_damage(checkpoint, IntegrityCheck::kSizes);
  CheckpointHealth health{damage ? Integrity::kDamaged : Integrity::kSizesMatch,
                          QString::fromStdString(damage.value_or(""))};
  const QDateTime written = QFileInfo(fromPath(checkpoint.path / kManifestName)).lastModified();
  if (written.isValid()) health.savedAt = static_cast<double>(written.toSecsSinceEpoch());
  return health;
}

QJsonArray arrayIn(const QString& output) { return QJsonDocument::fromJson(output.toUtf8()).array(); }

}  // namespace

CheckpointInspector::CheckpointInspector() {
  debounce_.setSingleShot(true);
  debounce_.setInterval(kDebounceMilliseconds);
  connect(&debounce_, &QTimer::timeout, this, &CheckpointInspector::startReading);
}

CheckpointInspector::~CheckpointInspector() { stopReading(); }

void CheckpointInspector::scan(const QString& run, const QList<Checkpoint>& checkpoints) {
  // A run that was rolled back writes a different checkpoint at the same step.
  for (const Checkpoint& before : std::as_const(checkpoints_)) {
    const std::int64_t step = before.position.step;
    const Checkpoint* now = run == run_ ? checkpointAt(checkpoints, step) : nullptr;
    constexpr auto kChecksum = &CheckpointFile::checksum;
    if (now != nullptr && std::ranges::equal(before.files, now->files, {}, kChecksum, kChecksum)) continue;
    sizes_.remove(step);
    checksumErrors_.remove(step);
    tensors_.remove(step);
    if (step_ == step) inspect(std::nullopt);
  }
  if (std::exchange(run_, run) != run) unreadable_.clear();
  checkpoints_ = checkpoints;
  readSizes();
}

void CheckpointInspector::readSizes() {
  scanIsStale_ = scanning_;
  if (scanning_ || run_.isEmpty()) return;
  scanning_ = true;
  const auto work = [this, run = run_, checkpoints = checkpoints_]() -> Continuation {
    HealthByStep sizes;
    for (const Checkpoint& checkpoint : checkpoints) {
      // Lock it, so that a checkpoint deleted by rotation during the scan is not reported as damaged.
      if (Checkpoint locked = checkpoint; lock_checkpoint(locked)) {
        sizes.insert(checkpoint.position.step, readHealth(locked));
      }
    }
    QStringList unreadable;
    for (const std::string& problem : unreadable_checkpoints(toPath(run)))
      unreadable += QString::fromStdString(problem);
    return [this, run, sizes, unreadable] {
      scanning_ = false;
      if (run == run_) {
        sizes_ = sizes;
        unreadable_ = unreadable;
        emit found();
      }
      if (scanIsStale_) readSizes();
    };
  };
  inBackground(this, work, [this](const UiError& error) {
    scanning_ = false;
    unreadable_ = QStringList{error.text()};
    emit found();
    if (scanIsStale_) readSizes();
  });
}

void CheckpointInspector::inspect(std::optional<std::int64_t> step) {
  if (std::exchange(step_, step) == step) return;
  stopReading();
  if (step) debounce_.start();
}

void CheckpointInspector::inspectAgain() {
  if (!step_) return;
  stopReading();
  checksumErrors_.remove(*step_);
  tensors_.remove(*step_);
  readSizes();
  startReading();
  emit found();
}

void CheckpointInspector::startReading() {
  const std::int64_t step = *step_;
  if (!checksumErrors_.contains(step)) {
    checkProgress_ = tr("Verifying checksums…");
    connect(read({"checkpoints", run_, "--from", fromStep(step), "--checksums", "--json"}, &checkProgress_),
            &CliProcess::succeeded, this, [this, step](const QString& output) {
              checksumErrors_.insert(step, arrayIn(output).at(0).toObject().value("damage").toString());
              emit found();
            });
  }
  if (!tensors_.value(step).list) {
    tensorProgress_ = tr("Reading the tensors…");
    const CliProcess* reading = read({"tensors", run_, "--from", fromStep(step), "--json"}, &tensorProgress_);
    connect(reading, &CliProcess::succeeded, this, [this, step](const QString& output) {
      tensors_.insert(step, {.list = arrayIn(output)});
      emit found();
    });
    connect(reading, &CliProcess::failed, this, [this, step](const UiError& error) {
      tensors_.insert(step, {.problem = error.text()});
      emit found();
    });
  }
  emit progressed();
}

CliProcess* CheckpointInspector::read(const QStringList& arguments, QString* progress) {
  CliProcess* process = CliProcess::startQuietly(arguments);
  reading_.append(process);
  const auto report = [this, progress](const QString& line) {
    *progress = line;
    emit progressed();
  };
  connect(process, &CliProcess::progressed, this, [report](const QString& line, int percent) {
    if (percent >= 0) report(line);
  });
  connect(process, &CliProcess::succeeded, this, [report] { report({}); });
  connect(process, &CliProcess::failed, this, [report] { report({}); });
  return process;
}

void CheckpointInspector::stopReading() {
  debounce_.stop();
  for (CliProcess* process : std::exchange(reading_, {})) {
    if (process == nullptr) continue;
    process->disconnect(this);
    process->cancel();
  }
  checkProgress_.clear();
  tensorProgress_.clear();
}

HealthByStep CheckpointInspector::health() const {
  HealthByStep health = sizes_;
  for (const auto& [step, damage] : checksumErrors_.asKeyValueRange()) {
    CheckpointHealth& known = health[step];
    if (known.integrity == Integrity::kDamaged) continue;
    known.integrity = damage.isEmpty() ? Integrity::kVerified : Integrity::kDamaged;
    known.damage = damage;
  }
  return health;
}

QString CheckpointInspector::progress() const { return tensorProgress_.isEmpty() ? checkProgress_ : tensorProgress_; }

}  // namespace trainyard
