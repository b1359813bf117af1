#pragma once

#include <QWidget>

#include "ui/models/run_snapshot.h"
#include "ui/models/try_target.h"

class QBoxLayout;
class QComboBox;
class QStackedWidget;

namespace trainyard {

class Banner;
class ChatView;
class FileView;

/// Tries one of a run's checkpoints in the way that suits its task. Models are loaded only once they are asked, and
/// unloaded when the run or the checkpoint changes or the window closes.
class TryPage : public QWidget {
  Q_OBJECT
 public:
  TryPage();

  void showRun(const RunSnapshot& run);
  /// Until this is called or something is tried, the page follows the run's resultOf().
  void choose(std::int64_t step);
  /// Transcribes a clip or classifies an image, or says why this run cannot.
  void tryFile(const QString& path);

 protected:
  void showEvent(QShowEvent* event) override;
  bool eventFilter(QObject* watched, QEvent* event) override;

 private:
  QLayout* makeHeading();
  void makeViews();
  [[nodiscard]] bool takesFiles() const { return task_ == Task::kSpeech || task_ == Task::kImage; }
  void showCheckpoints();
  void showTrial();
  void showDevice();

  QString run_;
  Task task_ = Task::kSft;
  bool isLive_ = false;
  QList<Checkpoint> checkpoints_;
  std::int64_t resultStep_ = -1;
  std::optional<std::int64_t> chosen_;
  Trial trial_;
  Banner* banner_;
  QComboBox* checkpoint_;
  QComboBox* device_;
  QStackedWidget* views_;
  QWidget* chooseFile_ = nullptr;
  ChatView* chat_ = nullptr;  ///< Made with `files_` when the page is first shown.
  FileView* files_ = nullptr;
  QBoxLayout* heading_ = nullptr;
};

}  // namespace trainyard
