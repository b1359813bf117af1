#include "ui/widgets/samples_view.h"

#include <QHeaderView>
#include <QLineEdit>
#include <QPainter>
#include <QPlainTextEdit>
#include <QTableView>
#include <cmath>

#include "run/logging/sample_log.h"
#include "ui/models/table_model.h"
#include "ui/process/command_log.h"
#include "ui/support/background.h"
#include "ui/support/format.h"
#include "ui/widgets/parts.h"
#include "ui/widgets/table_delegate.h"

namespace trainyard {
namespace {

/// Draws the row's relative loss as a bar before the number.
class LossBarDelegate : public TableDelegate {
 public:
  explicit LossBarDelegate(TableModel* model) : TableDelegate(model), model_(model) {}

  void paint(QPainter* painter, const QStyleOptionViewItem& option, const QModelIndex& index) const override {
    TableDelegate::paint(painter, option, index);
    paintProgressBar(*painter, QRectF(option.rect.left() + 13, option.rect.center().y() - 1, 44, 4),
                     model_->rowAt(index).fraction.value_or(0));
  }

 private:
  TableModel* model_;
};

double sortKey(const SampleScore& sample) { return std::isnan(sample.loss) ? qInf() : sample.loss; }

QList<Row> sampleRows(const std::vector<SampleScore>& samples) {
  QList<Row> rows;
  for (const auto& [origin, tokens, loss] : samples) {
    const QString file = QString::fromStdString(origin.file);
    // An image's folder is its class.
    const QString place =
        origin.line > 0 ? QString("%1:%2").arg(fileName(file)).arg(origin.line) : file.section('/', -2);
    rows.append({.key = QString::number(rows.size()),
                 .cells = {lossText(loss), QString::number(tokens), place},
                 .tip = file,
                 .fraction = std::isnan(loss) ? 1 : loss / sortKey(samples.front())});
  }
  return rows;
}

}  // namespace

SamplesView::SamplesView()
    : step_(new QLineEdit),
      model_(new TableModel({{tr("Loss"), true}, {tr("Tokens"), true}, {tr("Source")}}, this)),
      table_(table(model_, "samples")),
      text_(new QPlainTextEdit),
      found_(frame("", row({table_, text_}))),
      message_(paragraph({}, "muted")) {
  step_->setObjectName("sampleStep");
  step_->setAccessibleName(tr("Step"));
  step_->setFixedWidth(84);
  text_->setObjectName("sampleText");
  text_->setReadOnly(true);
  text_->document()->setDocumentMargin(9);
  text_->setAccessibleName(tr("The selected sample"));
  table_->setAccessibleName(tr("Samples"));
  table_->setItemDelegateForColumn(0, new LossBarDelegate(model_));
  table_->setTextElideMode(Qt::ElideMiddle);
  table_->verticalHeader()->setDefaultSectionSize(28);
  table_->horizontalHeader()->setStretchLastSection(true);
  table_->setColumnWidth(0, 134);
  table_->setColumnWidth(1, 72);
  table_->setFixedWidth(410);
  message_->setObjectName("samplesMessage");
  message_->setAlignment(Qt::AlignCenter);
  auto* layout = row({column({label(tr("Step"), "caption"), step_, kStretch}, {kGap, 9, 0, 0}, 4), found_, message_});
  layout->setStretch(1, 1);
  layout->setStretch(2, 1);
  setLayout(layout);

  connect(step_, &QLineEdit::returnPressed, this, [this] { showStep(step_->text().toLongLong()); });
  connect(table_->selectionModel(), &QItemSelectionModel::currentRowChanged, this, &SamplesView::showSelected);
}

void SamplesView::showRun(const RunSnapshot& run) {
  recipe_ = run.recipe;
  if (std::exchange(run_, run.path) == run.path) return;
  ++request_;
  step_->clear();
  showMessage(tr("Click a point in a chart, or type a step, to see the samples of that step."));
}

void SamplesView::showStep(std::int64_t step) {
  step_->setText(QString::number(step));
  showMessage(tr("Reading…"));
  CommandLog::instance().note({"samples", run_, QString::number(step), "--text"});
  const int request = ++request_;
  const auto read = [this, request, step, run = run_, recipe = recipe_]() -> Continuation {
    std::vector<SampleScore> samples = read_step_samples(toPath(run), step);
    std::ranges::sort(samples, std::greater(), sortKey);
    QStringList texts;
    try {
      for (const std::string& text : read_sample_texts(recipe, step, samples)) {
        texts.append(QString::fromStdString(text));
      }
    } catch (const std::exception& error) {
      texts = QStringList(std::ssize(samples), QString::fromUtf8(error.what()));
    }
    return [this, request, texts, rows = sampleRows(samples)] {
      if (request != request_) return;
      texts_ = texts;
      model_->setRows(rows);
      showMessage({});
      table_->selectRow(0);
      showSelected();
    };
  };
  inBackground(this, read, [this, request](const UiError& error) {
    if (request == request_) showMessage(error.text());
  });
}

void SamplesView::showMessage(const QString& message) {
  message_->setText(message);
  message_->setVisible(!message.isEmpty());
  found_->setVisible(message.isEmpty());
}

void SamplesView::showSelected() {
  const QString text = texts_.value(table_->currentIndex().row());
  text_->setPlainText(text.isEmpty() ? model_->rowAt(table_->currentIndex()).tip : text);
}

}  // namespace trainyard
