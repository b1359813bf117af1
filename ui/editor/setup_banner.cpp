#include "ui/editor/setup_banner.h"

#include <QAction>
#include <QFileDialog>

#include "base/format.h"
#include "libraries/fetch.h"
#include "libraries/libtorch.h"
#include "ui/process/cli_process.h"
#include "ui/support/background.h"
#include "ui/widgets/parts.h"

namespace trainyard {
namespace {

QString missingTorchText() {
  return SetupBanner::tr("Training needs %1, which was not found on this machine.")
      .arg(QString::fromStdString(LibTorch::needed().name()));
}

}  // namespace

SetupBanner::SetupBanner()
    : Banner("setupBanner"),
      fetch_(command(this, "fetchTorch", tr("Download (%1)").arg(QString::fromStdString(describe_bytes(kFetchedBytes))),
                     {})),
      choose_(command(this, "chooseTorch", tr("Choose a folder…"), {})),
      cancel_(command(this, "cancelSetup", tr("Cancel"), {})) {
  connect(fetch_, &QAction::triggered, this, [this] { runSetup({"--fetch"}, tr("Downloading PyTorch")); });
  connect(choose_, &QAction::triggered, this, [this] {
    auto* dialog = new QFileDialog(this, tr("Choose PyTorch, LibTorch or a Python environment"));
    dialog->setAttribute(Qt::WA_DeleteOnClose);
    dialog->setFileMode(QFileDialog::Directory);
    connect(dialog, &QFileDialog::fileSelected, this,
            [this](const QString& folder) { runSetup({"--use", folder}, tr("Checking PyTorch")); });
    dialog->open();
  });
  connect(cancel_, &QAction::triggered, this, [this] {
    if (setup_) setup_->cancel();
  });
  const auto findTorch = []() -> Continuation {
    find_libtorch();
    return [] {};
  };
  inBackground(this, findTorch, [this](const UiError&) { showOptions(missingTorchText()); });
}

void SetupBanner::showOptions(const QString& message) { showFailure(message, fetch_, choose_); }

void SetupBanner::runSetup(const QStringList& options, const QString& task) {
  showProgress(task, -1, cancel_);
  setup_ = CliProcess::start(QStringList("setup") + options);
  connect(setup_, &CliProcess::progressed, this, [this, task](const QString& line) {
    constexpr qsizetype kMaxChars = 90;
    showProgress(task + ": " + line.left(kMaxChars), -1, cancel_);
  });
  connect(setup_, &CliProcess::succeeded, this, [this](const QString& output) { showSuccess(output.trimmed()); });
  connect(setup_, &CliProcess::failed, this, [this](const UiError& error) { showOptions(error.text()); });
  connect(setup_, &CliProcess::cancelled, this, [this] { showOptions(missingTorchText()); });
}

}  // namespace trainyard
