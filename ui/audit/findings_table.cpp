#include "ui/audit/findings_table.h"

#include <QHeaderView>
#include <QKeyEvent>
#include <QPainter>
#include <QTableView>

#include "ui/support/audio_player.h"
#include "ui/support/background.h"
#include "ui/support/format.h"
#include "ui/support/window_text.h"
#include "ui/theme/icons.h"
#include "ui/widgets/class_scores_view.h"
#include "ui/widgets/parts.h"
#include "ui/widgets/table_delegate.h"
#include "ui/widgets/text_pane.h"

namespace trainyard {
namespace {

constexpr int kImageSide = 96;
constexpr int kDetailsHeight = 148;

/// Draws the tick box from the theme, and toggles it on a click anywhere in its cell.
class TickDelegate : public TableDelegate {
 public:
  explicit TickDelegate(FindingsModel* model) : TableDelegate(model), model_(model) {}

  void paint(QPainter* painter, const QStyleOptionViewItem& option, const QModelIndex& index) const override {
    TableDelegate::paint(painter, option, index);
    const QVariant state = index.data(Qt::CheckStateRole);
    if (!state.isValid()) return;
    const bool isTicked = state.toInt() == Qt::Checked;
    const QRectF box(option.rect.left() + 13.5, option.rect.center().y() - 6.5, 14, 14);
    painter->save();
    painter->setRenderHint(QPainter::Antialiasing);
    painter->setPen(color(isTicked ? ColorRole::kAccentFill : ColorRole::kFaint));
    painter->setBrush(color(isTicked ? ColorRole::kAccentFill : ColorRole::kSurface));
    painter->drawRoundedRect(box, 3.5, 3.5);
    painter->setPen(QPen(color(ColorRole::kOnAccent), 1.7, Qt::SolidLine, Qt::RoundCap, Qt::RoundJoin));
    if (isTicked) painter->drawPolyline(QPolygonF({{3.8, 7.2}, {6.1, 9.5}, {10.2, 4.8}}).translated(box.topLeft()));
    painter->restore();
  }

 protected:
  void initStyleOption(QStyleOptionViewItem* option, const QModelIndex& index) const override {
    TableDelegate::initStyleOption(option, index);
    option->features.setFlag(QStyleOptionViewItem::HasCheckIndicator, false);
  }

  bool editorEvent(QEvent* event, QAbstractItemModel*, const QStyleOptionViewItem&, const QModelIndex& index) override {
    if (event->type() != QEvent::MouseButtonRelease || static_cast<QMouseEvent*>(event)->button() != Qt::LeftButton) {
      return false;
    }
    model_->toggle({index.row()});
    return true;
  }

 private:
  FindingsModel* model_;
};

}  // namespace

FindingsTable::FindingsTable(FindingsModel* model)
    : model_(model),
      table_(table(model, "findings")),
      reason_(paragraph({})),
      image_(label({})),
      play_(button(command(this, "playFinding", tr("Play"), icon("play")))),
      input_(new TextPane("findingInput")),
      answer_(new TextPane("findingAnswer")),
      rejected_(new TextPane("findingRejected")),
      other_(new TextPane("findingOther")) {
  setUpTable();
  reason_->setObjectName("findingReason");
  image_->setObjectName("findingImage");
  image_->setAlignment(Qt::AlignTop);
  auto* texts = row({image_, play_}, {}, kMargin);
  texts->setAlignment(play_, Qt::AlignTop);
  for (QWidget* text : {input_, answer_, rejected_, other_}) texts->addWidget(text, 1);
  QFrame* details = frame("", column({reason_, texts}, {13, 10, 13, 8}));
  details->setFixedHeight(kDetailsHeight);
  setRole(this, "panel");
  setLayout(column({table_, frame("rule"), details}, {1, 1, 1, 1}, 0));

  connect(table_->selectionModel(), &QItemSelectionModel::currentRowChanged, this, &FindingsTable::showCurrent);
  connect(play_, &QToolButton::clicked, this, [this] {
    playAudio(this, mediaPath_, [this, path = mediaPath_](const UiError& error) {
      if (path == mediaPath_) reason_->setText(windowText(error.text()));
    });
  });
  connect(model_, &FindingsModel::modelReset, this, [this] {
    table_->setCurrentIndex(model_->index(0, FindingsModel::kKind));
    showCurrent();
  });
}

void FindingsTable::setUpTable() {
  table_->setAccessibleName(tr("Findings"));
  table_->setSelectionMode(QAbstractItemView::ExtendedSelection);
  table_->setHorizontalScrollBarPolicy(Qt::ScrollBarAlwaysOff);
  table_->setItemDelegateForColumn(FindingsModel::kTick, new TickDelegate(model_));
  table_->installEventFilter(this);
  table_->verticalHeader()->setDefaultSectionSize(30);
  QHeaderView* header = table_->horizontalHeader();
  header->setMinimumSectionSize(30);
  for (const auto& [section, width] : {std::pair(FindingsModel::kTick, 32), std::pair(FindingsModel::kKind, 94),
                                       std::pair(FindingsModel::kScore, 66), std::pair(FindingsModel::kPlace, 150)}) {
    header->resizeSection(section, width);
  }
  header->setSectionResizeMode(FindingsModel::kInput, QHeaderView::Stretch);
  header->setSectionResizeMode(FindingsModel::kAnswer, QHeaderView::Stretch);
}

bool FindingsTable::eventFilter(QObject* watched, QEvent* event) {
  if (event->type() != QEvent::KeyPress || static_cast<QKeyEvent*>(event)->key() != Qt::Key_Space) {
    return QFrame::eventFilter(watched, event);
  }
  // From the ranges, since selectedRows() is slow for a large selection.
  std::vector<int> rows;
  for (const QItemSelectionRange& range : table_->selectionModel()->selection()) {
    for (int row = range.top(); row <= range.bottom(); ++row) rows.push_back(row);
  }
  model_->toggle(rows);
  return true;
}

void FindingsTable::showCurrent() {
  const Finding* current = model_->findingAt(table_->currentIndex().row());
  const Finding none;
  const Finding& finding = current != nullptr ? *current : none;
  QString reason;
  if (current != nullptr) {
    reason = QString::fromStdString(short_place(finding.origin) + ": " + explain(finding));
    if (!finding.has_text)
      reason += " " + tr("Rows this far down are listed without their text, and cannot be ticked.");
  }
  reason_->setText(reason);
  input_->showText(tr("Input"), fromView(finding.prompt));
  const QString rated = finding.label == true ? tr("Answer, rated good") : tr("Answer, rated bad");
  answer_->showText(finding.rejected ? tr("Chosen")
                    : finding.label  ? rated
                                     : tr("Answer"),
                    fromView(finding.reference));
  rejected_->showText(tr("Rejected"), fromView(finding.rejected.value_or("")));
  rejected_->setVisible(finding.rejected.has_value());
  other_->showText(tr("The other row's answer"), fromView(finding.related_reference));
  other_->setVisible(finding.related && finding.related_reference != finding.reference);
  showMedia(QString::fromStdString(finding.media));
}

void FindingsTable::showMedia(const QString& path) {
  mediaPath_ = path;
  image_->hide();
  play_->hide();
  if (path.isEmpty()) return;
  const auto read = [this, path, ratio = devicePixelRatio()]() -> Continuation {
    const QImage image = readImage(path, ratio, kImageSide);
    if (image.isNull()) {
      return [this, path] {
        if (path == mediaPath_) play_->show();
      };
    }
    return [this, path, image] {
      if (path != mediaPath_) return;
      image_->setPixmap(QPixmap::fromImage(image));
      image_->show();
    };
  };
  inBackground(this, read, [](const UiError&) {});
}

}  // namespace trainyard
