#include "ui/editor/sample_view.h"

#include <QJsonArray>
#include <QPainter>
#include <QPlainTextEdit>

#include "text/token.h"
#include "ui/theme/theme.h"
#include "ui/widgets/parts.h"

namespace trainyard {
namespace {

/// Colouring more tokens would freeze the window.
constexpr qsizetype kMaxTokens = 20'000;

/// Newlines and other control characters count in the loss like any token, so make them visible.
QString withControlsShown(const QString& piece) {
  constexpr char16_t kControlPictures = 0x2400;
  QString shown;
  for (const QChar character : piece) {
    if (character == '\n') {
      shown += u"↵\n";
    } else {
      shown += character < ' ' ? QChar(kControlPictures + character.unicode()) : character;
    }
  }
  return shown;
}

QTextCharFormat asideFormat() {
  QTextCharFormat aside;
  aside.setForeground(color(ColorRole::kAccent));
  return aside;
}

/// Starts a line with `caption`.
void insertCaption(QTextCursor& cursor, const QString& caption, ColorRole role) {
  QTextCharFormat format;
  format.setFont(textFont(12, QFont::DemiBold));
  format.setForeground(color(role));
  cursor.insertText((cursor.atBlockStart() ? "" : "\n") + caption + "  ", format);
}

/// Inserts the tokens `from` up to `to` of a sequence, with the supervised ones in `shade`. Returns how many those are.
qsizetype insertTokens(QTextCursor& cursor, const QJsonObject& sequence, ColorRole shade, qsizetype from = 0,
                       qsizetype to = -1) {
  const QJsonArray pieces = sequence["pieces"].toArray();
  const QJsonArray labels = sequence["labels"].toArray();
  const qsizetype end = to < 0 ? pieces.size() : to;
  qsizetype supervised = 0;
  bool isDarker = false;  // Alternating shades show token boundaries.
  for (qsizetype i = from; i < end; ++i) {
    const bool hasLoss = i > 0 && labels[i].toInt() != kNoLoss;
    supervised += hasLoss ? 1 : 0;
    if (i - from >= kMaxTokens || pieces[i].toString().isEmpty()) continue;
    isDarker = !isDarker;
    QTextCharFormat format;
    format.setForeground(color(hasLoss ? ColorRole::kText : ColorRole::kMuted));
    format.setBackground(hasLoss ? color(shade, isDarker ? 0.36 : 0.2)
                                 : color(ColorRole::kFaint, isDarker ? 0.2 : 0.04));
    cursor.insertText(withControlsShown(pieces[i].toString()), format);
  }
  if (end - from > kMaxTokens)
    cursor.insertText(SampleView::tr("[and %1 more]").arg(end - from - kMaxTokens), asideFormat());
  return supervised;
}

/// Inserts the prompt once, and then each reply. Returns the legend, as the next two functions do.
QString insertPair(QTextCursor& cursor, const QJsonObject& chosen, const QJsonObject& rejected) {
  const QJsonArray ids = chosen["input_ids"].toArray();
  const QJsonArray labels = chosen["labels"].toArray();
  const QJsonArray otherIds = rejected["input_ids"].toArray();
  const QJsonArray otherLabels = rejected["labels"].toArray();
  qsizetype shared = 0;
  while (shared < std::min(ids.size(), otherIds.size()) && ids[shared] == otherIds[shared] &&
         labels[shared].toInt() == kNoLoss && otherLabels[shared].toInt() == kNoLoss) {
    ++shared;
  }
  insertTokens(cursor, chosen, ColorRole::kSuccess, 0, shared);
  insertCaption(cursor, SampleView::tr("Chosen"), ColorRole::kSuccess);
  const qsizetype raised = insertTokens(cursor, chosen, ColorRole::kSuccess, shared);
  insertCaption(cursor, SampleView::tr("Rejected"), ColorRole::kDanger);
  const qsizetype lowered = insertTokens(cursor, rejected, ColorRole::kDanger, shared);
  return SampleView::tr("The loss compares the %1 tokens in green with the %2 in red.").arg(raised).arg(lowered);
}

QString insertPrompt(QTextCursor& cursor, const QJsonObject& sample) {
  insertTokens(cursor, sample, ColorRole::kSuccess);
  const QString reference = sample["reference"].toString();
  insertCaption(cursor, reference.isEmpty() ? SampleView::tr("No reference") : SampleView::tr("Reference"),
                ColorRole::kAccent);
  cursor.insertText(reference.left(4 * kMaxTokens), QTextCharFormat());
  return SampleView::tr("%1 tokens. The loss is computed on what the model writes next.")
      .arg(sample["pieces"].toArray().size());
}

QString insertSequence(QTextCursor& cursor, const QJsonObject& sample) {
  if (const int audio = sample["audio_tokens"].toInt(); audio > 0) {
    cursor.insertText(
        SampleView::tr("[%1 s of audio as %2 tokens]").arg(sample["seconds"].toDouble(), 0, 'f', 2).arg(audio),
        asideFormat());
  }
  const bool isBad = !sample["label"].toBool(true);
  const qsizetype supervised = insertTokens(cursor, sample, isBad ? ColorRole::kDanger : ColorRole::kSuccess);
  const QString rating = !sample["label"].isBool() ? ""
                         : isBad                   ? SampleView::tr("Rated bad. ")
                                                   : SampleView::tr("Rated good. ");
  return rating + SampleView::tr("%1 tokens. The loss is computed on the %2 in %3.")
                      .arg(sample["pieces"].toArray().size())
                      .arg(supervised)
                      .arg(isBad ? SampleView::tr("red") : SampleView::tr("green"));
}

QImage imageOf(const QJsonArray& pixels, int side) {
  QImage image(side, side, QImage::Format_Grayscale8);
  for (int i = 0; i < side * side; ++i) image.scanLine(i / side)[i % side] = static_cast<uchar>(pixels[i].toInt());
  return image;
}

/// The colour map runs from dark blue through orange to pale yellow, which works in both themes and in greyscale.
QImage spectrogramOf(const QJsonArray& columns) {
  const std::array stops = {QColor(0x0b0c1f), QColor(0x2f3c9e), QColor(0xa8478f), QColor(0xf08a3c), QColor(0xfdf3c0)};
  QList<QRgb> colors;
  for (int level = 0; level < 256; ++level) {
    const QColor& low = stops.at(level / 64);
    const QColor& high = stops.at(level / 64 + 1);
    const auto mix = [&](int from, int to) { return from + (to - from) * (level % 64) / 64; };
    colors.append(qRgb(mix(low.red(), high.red()), mix(low.green(), high.green()), mix(low.blue(), high.blue())));
  }
  const auto bins = static_cast<int>(columns.first().toArray().size());
  QImage image(static_cast<int>(columns.size()), bins, QImage::Format_RGB32);
  for (int x = 0; x < image.width(); ++x) {
    const QJsonArray column = columns[x].toArray();
    for (int bin = 0; bin < bins; ++bin) image.setPixel(x, bins - 1 - bin, colors.value(column[bin].toInt()));
  }
  return image;
}

}  // namespace

/// An image, or a waveform over its spectrogram.
class SampleCanvas : public QWidget {
 public:
  void present(QImage image, QJsonArray waveform) {
    image_ = std::move(image);
    waveform_ = std::move(waveform);
    update();
  }

 protected:
  void paintEvent(QPaintEvent*) override {
    if (image_.isNull()) return;
    QPainter painter(this);
    if (waveform_.isEmpty()) {
      // Scale by an integer, so that each input pixel has the same size.
      const int room = std::min(width(), height());
      const int side = room < image_.width() ? room : room / image_.width() * image_.width();
      painter.drawImage(QRect((width() - side) / 2, (height() - side) / 2, side, side), image_);
      return;
    }
    const int split = height() * 2 / 5;
    paintWaveform(painter, split - 6);
    painter.setRenderHint(QPainter::SmoothPixmapTransform);
    painter.drawImage(rect().adjusted(0, split, 0, 0), image_);
  }

 private:
  void paintWaveform(QPainter& painter, double height) const {
    double peak = 1e-4;
    for (const auto& range : waveform_) peak = std::max({peak, -range[0].toDouble(), range[1].toDouble()});
    const double step = width() / static_cast<double>(waveform_.size());
    const double scale = height / 2 / peak;
    for (double x = 0; const auto& range : waveform_) {
      const double extent = std::max(1.0, (range[1].toDouble() - range[0].toDouble()) * scale);
      painter.fillRect(QRectF(x, height / 2 - range[1].toDouble() * scale, step, extent), color(ColorRole::kAccent));
      x += step;
    }
  }

  QImage image_;
  QJsonArray waveform_;
};

SampleView::SampleView(const QString& name)
    : canvas_(new SampleCanvas),
      label_(paragraph({}, "heading")),
      tokens_(new QPlainTextEdit),
      legend_(paragraph({}, "caption")) {
  canvas_->setObjectName(name + "Canvas");
  canvas_->setMinimumHeight(90);
  label_->setObjectName(name + "Label");
  legend_->setObjectName(name + "Legend");
  tokens_->setObjectName(name + "Tokens");
  tokens_->setAccessibleName(tr("The sample's tokens"));
  tokens_->setReadOnly(true);
  tokens_->setUndoRedoEnabled(false);
  QFont font = codeFont(13);
  // A ligature would draw the <| of a special token as a triangle.
  font.setStyleStrategy(static_cast<QFont::StyleStrategy>(font.styleStrategy() | QFont::PreferNoShaping));
  tokens_->setFont(font);
  tokens_->setMinimumHeight(56);
  tokens_->setSizePolicy(QSizePolicy::Ignored, QSizePolicy::Ignored);
  tokens_->document()->setDocumentMargin(0);
  auto* layout = column({canvas_, label_, tokens_, legend_});
  layout->setStretch(0, 3);
  layout->setStretch(2, 2);
  setLayout(layout);
  connect(&Theme::instance(), &Theme::changed, this, &SampleView::showTokens);
}

void SampleView::showSample(const QJsonObject& sample) {
  sample_ = sample;
  const bool isImage = sample.contains("pixels");
  const bool isClip = sample.contains("waveform");
  canvas_->setVisible(isImage || isClip);
  label_->setVisible(isImage || isClip);
  label_->setAlignment(isImage ? Qt::AlignHCenter : Qt::AlignLeft);
  label_->setText(sample[isImage ? "class" : "transcript"].toString());
  tokens_->setVisible(!isImage);
  legend_->setAlignment(label_->alignment());
  if (isImage) {
    const int side = sample["side"].toInt();
    canvas_->setAccessibleName(tr("The sample's image"));
    canvas_->present(imageOf(sample["pixels"].toArray(), side), {});
    legend_->setText(
        tr("Class id %1 · %2 × %2 greyscale, as the model sees it").arg(sample["label"].toInt()).arg(side));
  } else if (isClip) {
    canvas_->setAccessibleName(tr("The clip's waveform and spectrogram"));
    canvas_->present(spectrogramOf(sample["spectrogram"].toArray()), sample["waveform"].toArray());
  }
  showTokens();
}

void SampleView::showTokens() {
  const QJsonObject& sample = sample_;
  if (!sample.contains("pieces") && !sample.contains("chosen")) return;
  tokens_->clear();
  QTextCursor cursor(tokens_->document());
  cursor.beginEditBlock();
  legend_->setText(sample.contains("chosen")
                       ? insertPair(cursor, sample["chosen"].toObject(), sample["rejected"].toObject())
                   : sample.contains("reference") ? insertPrompt(cursor, sample)
                                                  : insertSequence(cursor, sample));
  cursor.endEditBlock();
  tokens_->moveCursor(startsAtEnd_ ? QTextCursor::End : QTextCursor::Start);
}

}  // namespace trainyard
