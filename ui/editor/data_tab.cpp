#include "ui/editor/data_tab.h"

#include <QAction>
#include <QHeaderView>
#include <QHideEvent>
#include <QJsonArray>
#include <QJsonDocument>
#include <QLineEdit>
#include <QRegularExpressionValidator>
#include <QStackedWidget>
#include <QTableView>

#include "modalities/speech/clips/clips.h"
#include "modalities/traits.h"
#include "recipe/settings.h"
#include "recipe/values.h"
#include "recipe/yaml/recipe_yaml.h"
#include "ui/editor/histogram.h"
#include "ui/editor/recipe_document.h"
#include "ui/editor/sample_view.h"
#include "ui/models/table_model.h"
#include "ui/support/audio_player.h"
#include "ui/support/background.h"
#include "ui/support/format.h"
#include "ui/theme/icons.h"
#include "ui/widgets/banner.h"
#include "ui/widgets/parts.h"
#include "ui/widgets/tile.h"

namespace trainyard {
namespace {

constexpr int kDebounceMilliseconds = 350;
constexpr int kRowHeight = 26;
constexpr QMargins kPanelMargins(kMargin, kGap, kMargin, kGap);

QString locationText(const QJsonObject& note) {
  const qint64 line = note["line"].toInteger();
  return fileName(note["file"].toString()) + (line > 0 ? ":" + QString::number(line) : "");
}

}  // namespace

DataTab::DataTab(RecipeDocument* document)
    : document_(document),
      call_(document),
      previous_(command(this, "previousSample", tr("Previous sample"), icon("left"), QKeySequence("Alt+Left"))),
      next_(command(this, "nextSample", tr("Next sample"), icon("right"), QKeySequence("Alt+Right"))),
      play_(command(this, "playClip", tr("Play"), icon("play"))),
      read_(command(this, "readData", tr("Read the data"), icon("resume", ColorRole::kOnAccent))),
      cancel_(command(this, "cancelReading", tr("Cancel"))),
      banner_(new Banner("dataBanner")),
      views_(new QStackedWidget),
      numberField_(new QLineEdit("1")),
      count_(label({}, "muted")),
      origin_(new ElidedLabel("caption")),
      sample_(new SampleView("sample")),
      summary_(new ElidedLabel("heading")),
      histogram_(new Histogram),
      truncated_(new Tile("cutRows", tr("Truncated"))),
      dropped_(new Tile("droppedRows", tr("Dropped"))),
      malformed_(new Tile("malformedRows", tr("Malformed"))),
      rows_(new TableModel({{tr("Row")}, {tr("Outcome")}, {tr("Reason")}}, this, 1)) {
  auto* panels = column({makeSamplePanel(), makeOverviewPanel()}, {}, kGap);
  panels->setStretch(0, 1);
  views_->addWidget(frame(
      "panel", column({emptyView("runs", tr("No samples yet"), tr("Preview the data as the model sees it."), read_)})));
  views_->addWidget(frame("", panels));
  setLayout(column({banner_, views_}, {}, kGap));
  connectCommands();
}

QWidget* DataTab::makeSamplePanel() {
  numberField_->setObjectName("sampleNumber");
  numberField_->setAccessibleName(tr("Sample number"));
  numberField_->setValidator(new QRegularExpressionValidator(QRegularExpression(R"(\d{0,15})"), this));
  numberField_->setAlignment(Qt::AlignRight);
  numberField_->setFixedWidth(84);
  count_->setObjectName("sampleCount");
  origin_->setObjectName("sampleOrigin");
  origin_->setAlignment(Qt::AlignRight | Qt::AlignVCenter);
  QToolButton* playButton = iconButton(play_);
  connect(play_, &QAction::visibleChanged, playButton,
          [this, playButton] { playButton->setVisible(play_->isVisible()); });
  auto* bar = row({label(tr("Sample"), "heading"), numberField_, count_, iconButton(previous_), iconButton(next_),
                   origin_, playButton});
  bar->setStretch(5, 1);
  auto* layout = column({bar, sample_}, kPanelMargins, kGap);
  layout->setStretch(1, 1);
  return frame("panel", layout);
}

QWidget* DataTab::makeOverviewPanel() {
  summary_->setObjectName("dataSummary");
  QTableView* view = table(rows_, "rowOutcomes");
  view->setAccessibleName(tr("Truncated and dropped rows"));
  view->horizontalHeader()->hide();
  view->horizontalHeader()->setSectionResizeMode(QHeaderView::ResizeToContents);
  view->horizontalHeader()->setSectionResizeMode(2, QHeaderView::Stretch);
  view->verticalHeader()->setDefaultSectionSize(kRowHeight);
  rowsView_ = view;
  auto* figures = row({histogram_, row({truncated_, dropped_, malformed_})}, {}, 24);
  figures->setStretch(0, 1);
  figures->setStretch(1, 1);
  return frame("panel", column({summary_, figures, view}, kPanelMargins));
}

void DataTab::connectCommands() {
  debounce_.setSingleShot(true);
  debounce_.setInterval(kDebounceMilliseconds);
  connect(&debounce_, &QTimer::timeout, this, [this] { load(false); });
  connect(document_, &RecipeDocument::changed, this, &DataTab::follow);
  connect(previous_, &QAction::triggered, this, [this] { goTo(number_ - 1); });
  connect(next_, &QAction::triggered, this, [this] { goTo(number_ + 1); });
  connect(numberField_, &QLineEdit::textEdited, this, [this](const QString& text) {
    if (!text.isEmpty()) goTo(text.toLongLong());
  });
  connect(play_, &QAction::triggered, this, &DataTab::play);
  connect(read_, &QAction::triggered, this, [this] { load(true); });
  connect(cancel_, &QAction::triggered, this, [this] {
    call_.cancel();
    banner_->hide();
    views_->setCurrentIndex(0);
    follow();
  });
  connect(&call_, &RecipeCall::progressed, this, [this](const QString& line, int percent) {
    // While a sample is shown, only work that reports a percentage gets a banner.
    if (views_->currentIndex() == 0 || percent > 0) banner_->showProgress(line, percent, cancel_);
  });
  connect(&call_, &RecipeCall::failed, this, &DataTab::showError);
  connect(&call_, &RecipeCall::succeeded, this,
          [this](const QString& output) { showReport(QJsonDocument::fromJson(output.toUtf8()).object()); });
}

void DataTab::showEvent(QShowEvent*) {
  if (signature() == loaded_) return;
  views_->setCurrentIndex(0);  // The previous sample may belong to another recipe.
  load(true);
}

void DataTab::hideEvent(QHideEvent* event) {
  if (event->spontaneous() || (!call_.isBusy() && !debounce_.isActive())) return;
  debounce_.stop();
  call_.cancel();
  loaded_.clear();
}

QString DataTab::signature() const {
  const auto affectsData = [](const Setting& setting) {
    return setting.key == "task" || setting.key == "objective.rewards" || setting.section() == "model" ||
           setting.section() == "data";
  };
  const RecipeDraft* draft = document_->draft();
  return fromPath(draft->base()) + "\n" + QString::fromStdString(recipe_to_yaml(draft->recipe(), affectsData));
}

void DataTab::follow() {
  const QString disabledReason = document_->draft()->disabledReason();
  setDisabledReason(read_, call_.isBusy() ? tr("The data is being read.") : disabledReason);
  if (isVisible() && disabledReason.isEmpty() && signature() != loaded_) debounce_.start();
}

void DataTab::goTo(qint64 number) {
  number_ = std::clamp<qint64>(number, 1, std::max<qint64>(samples_, 1));
  numberField_->setText(QString::number(number_));
  load(true);
}

void DataTab::load(bool isUserRequest) {
  debounce_.stop();
  if (const QString disabledReason = document_->draft()->disabledReason(); !disabledReason.isEmpty()) {
    showError({{}, disabledReason});
    loaded_.clear();
    return;
  }
  loaded_ = signature();
  // Skip bad rows, or the first one would stop the preview.
  QStringList options = {"data.on_bad_row=skip", "--sample", QString::number(number_), "--json", "--details"};
  // Do not start a download for a half-typed model name.
  if (!isUserRequest) options.append("--offline");
  call_.start({.command = {"preview"}, .options = options, .isQuiet = !isUserRequest});
  if (views_->currentIndex() == 0) banner_->showProgress(tr("Reading the data…"), -1, cancel_);
  follow();
}

void DataTab::showError(const UiError& error) {
  if (number_ > 1 && error.kind == ErrorKind::kNoSuchSample) {  // The edited recipe has fewer samples.
    goTo(1);
    return;
  }
  views_->setCurrentIndex(0);
  if (error.kind == ErrorKind::kNeedsDownload) {
    banner_->showNote(tr("Click “Read the data” to download the model's tokenizer and preview the data."));
  } else {
    banner_->showFailure(error.text());
  }
  setDisabledReason(read_, document_->draft()->disabledReason());
}

void DataTab::showReport(const QJsonObject& sample) {
  const QJsonObject data = sample["data"].toObject();
  samples_ = data["samples"].toInteger();
  banner_->hide();
  views_->setCurrentIndex(1);
  count_->setText(tr("of %1").arg(samples_));
  origin_->setText(locationText(sample));
  origin_->setToolTip(plainToolTip(sample["file"].toString()));
  setDisabledReason(previous_, number_ > 1 ? QString() : tr("This is the first sample."));
  setDisabledReason(next_, number_ < samples_ ? QString() : tr("This is the last sample."));
  sample_->showSample(sample);
  play_->setVisible(sample.contains("waveform"));
  clipKey_ = sample["key"].toString().toStdString();
  clipLine_ = sample["line"].toInteger();
  summary_->setText(data["summary"].toString());
  showHistogram(sample);
  showRows(data["rows"].toObject());
}

void DataTab::play() {
  const RecipeDraft* draft = document_->draft();
  std::vector<std::filesystem::path> sources = draft->recipe().data.train;
  for (std::filesystem::path& source : sources) source = resolve_path(source, draft->base());
  playClip(
      this, sources, draft->recipe().data.encoding,
      [key = clipKey_, line = clipLine_](const Clip& clip) { return clip.key == key && clip.line == line; },
      [this](const UiError& error) { banner_->showFailure(error.text()); });
}

void DataTab::showHistogram(const QJsonObject& sample) {
  const QJsonObject data = sample["data"].toObject();
  QList<Histogram::Bar> bars;
  if (data.contains("classes")) {
    const QJsonArray names = data["classes"]["names"].toArray();
    for (const auto& count : data["classes"]["counts"].toArray()) {
      bars.append({tr("Class %1").arg(names[bars.size()].toString()), count.toInteger()});
    }
    histogram_->showBars(bars, sample["label"].toInt(), names.first().toString(), names.last().toString());
    return;
  }
  const qint64 width = std::max<qint64>(1, data["lengths"]["bin_width"].toInteger());
  for (const auto& count : data["lengths"]["counts"].toArray()) {
    const qint64 last = (bars.size() + 1) * width;
    bars.append({width == 1 ? tr("%1 tokens").arg(last) : tr("%1 to %2 tokens").arg(last - width + 1).arg(last),
                 count.toInteger()});
  }
  // A pair counts as its longer sequence.
  const qsizetype length =
      std::max({sample["input_ids"].toArray().size(), sample["chosen"]["input_ids"].toArray().size(),
                sample["rejected"]["input_ids"].toArray().size()});
  histogram_->showBars(bars, (length - 1) / width, "1", tr("%1 tokens").arg(bars.size() * width));
}

void DataTab::showRows(const QJsonObject& splits) {
  struct Outcome {
    const char* key;
    Tile* tile;
    QString name;
    QString why;
    Tone tone;
  };
  const std::array outcomes = {
      Outcome{"malformed", malformed_, tr("Malformed"), {}, Tone::kDanger},
      Outcome{"dropped", dropped_, tr("Dropped"), tr("The sample is too short or too long."), Tone::kWarning},
      Outcome{"wrong_length", dropped_, tr("Dropped"), {}, Tone::kWarning},
      Outcome{"label_free", dropped_, tr("Dropped"), tr("No token contributes to the loss."), Tone::kWarning},
      Outcome{"identical", dropped_, tr("Dropped"), tr("The chosen and the rejected reply are the same."),
              Tone::kWarning},
      Outcome{"long_prompts", dropped_, tr("Dropped"), tr("The prompt leaves no room for a completion."),
              Tone::kWarning},
      Outcome{"held_out", dropped_, tr("Excluded"),
              tr("The row is marked as not for training, or belongs to another split."), Tone::kMuted},
      Outcome{"cut", truncated_, tr("Truncated"), tr("The sample is longer than data.max_length."), Tone::kMuted}};
  QHash<Tile*, qint64> counts;
  QList<Row> rows;
  for (const Outcome& outcome : outcomes) {
    for (const auto& split : splits) {
      const QJsonObject tally = split.toObject()[outcome.key].toObject();
      const QJsonArray listed = tally["first"].toArray();
      counts[outcome.tile] += tally["count"].toInteger();
      for (const auto& entry : listed) {
        const QJsonObject note = entry.toObject();
        const QString why = joinWithDots({note["message"].toString(), outcome.why});
        rows.append({QString::number(rows.size()), {locationText(note), outcome.name, why}, outcome.tone, why});
      }
      if (const qint64 more = tally["count"].toInteger() - listed.size(); more > 0) {
        rows.append({QString::number(rows.size()), {tr("and %1 more").arg(more), outcome.name, {}}, outcome.tone, {}});
      }
    }
  }
  const Recipe& recipe = document_->draft()->recipe();
  const bool stopsTraining = recipe.data.on_bad_row == BadRowPolicy::kError && traits_of(recipe.task).stops_on_bad_row;
  for (Tile* tile : {truncated_, dropped_, malformed_}) {
    tile->setValue(QString::number(counts[tile]), counts[tile] == 1 ? tr("row") : tr("rows"));
  }
  if (counts[malformed_] > 0 && stopsTraining) {
    banner_->showNote(tr("Training will not start with malformed rows. Fix them, or set data.on_bad_row to skip."));
  }
  rows_->setRows(rows);
  rowsView_->setFixedHeight(kRowHeight * static_cast<int>(std::min<qsizetype>(rows.size(), 4)));
  rowsView_->setVisible(!rows.isEmpty());
}

}  // namespace trainyard
