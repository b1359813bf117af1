#pragma once

#include <QPointer>
#include <QWidget>

#include "ui/models/invocation.h"
#include "ui/models/try_target.h"

class QStackedWidget;

namespace trainyard {

class Banner;
class Transcript;
class VerdictView;

/// Lets a speech run's checkpoint transcribe a clip, or an image run's classify an image.
class FileView : public QWidget {
  Q_OBJECT
 public:
  FileView();
  ~FileView() override { cancel(); }

  /// Another checkpoint of the same run gets the last file again.
  void setTrial(const Trial& trial);
  void setOnCpu(bool onCpu) { onCpu_ = onCpu; }
  void tryFile(const QString& path);
  void cancel();

  [[nodiscard]] QAction* chooseAction() const { return choose_; }

 signals:
  void asked();

 private:
  [[nodiscard]] bool hears() const { return trial_.task == Task::kSpeech; }
  void chooseFile();
  void showTranscripts(const QString& output);
  void showVerdict(const QString& output);

  Trial trial_;
  bool onCpu_ = false;
  QString file_;
  int attempts_ = 0;  ///< A result of an earlier one is out of date.
  QPointer<Invocation> running_;
  QAction* choose_;
  QAction* cancel_;
  Banner* banner_;
  QStackedWidget* views_;
  Transcript* transcript_;
  VerdictView* verdict_;
};

}  // namespace trainyard
