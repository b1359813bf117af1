#pragma once

#include <QJsonObject>
#include <QWidget>

class QLabel;
class QPlainTextEdit;

namespace trainyard {

class SampleCanvas;

/// One sample as the model sees it: its tokens, a pair's two replies, its image, or its audio and tokens.
class SampleView : public QWidget {
  Q_OBJECT
 public:
  /// `name` begins the object names of its parts.
  explicit SampleView(const QString& name);

  /// `sample` is a line of `trainyard preview --json --details`.
  void showSample(const QJsonObject& sample);
  void startAtEnd() { startsAtEnd_ = true; }

 private:
  void showTokens();

  QJsonObject sample_;
  bool startsAtEnd_ = false;
  SampleCanvas* canvas_;
  QLabel* label_;
  QPlainTextEdit* tokens_;
  QLabel* legend_;
};

}  // namespace trainyard
