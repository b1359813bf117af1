#include "ui/widgets/verdict_view.h"

#include <QHeaderView>
#include <QImageReader>
#include <QPainter>
#include <QStyledItemDelegate>
#include <QTableView>
#include <numeric>

#include "ui/models/table_model.h"
#include "ui/models/wording.h"
#include "ui/widgets/parts.h"

namespace trainyard {
namespace {

constexpr int kPictureSide = 280;
constexpr int kBarColumn = 1;

class BarDelegate : public QStyledItemDelegate {
 public:
  explicit BarDelegate(TableModel* model) : QStyledItemDelegate(model), model_(model) {}

  void paint(QPainter* painter, const QStyleOptionViewItem& option, const QModelIndex& index) const override {
    QStyledItemDelegate::paint(painter, option, index);
    QRectF bar(option.rect.left() + 4, option.rect.center().y() - 4, option.rect.width() - 8, 8);
    painter->save();
    painter->setRenderHint(QPainter::Antialiasing);
    painter->setPen(Qt::NoPen);
    painter->setBrush(color(Ink::kHover));
    painter->drawRoundedRect(bar, 4, 4);
    bar.setWidth(bar.width() * model_->rowAt(index).share.value_or(0));
    painter->setBrush(color(Ink::kAccent, index.row() == 0 ? 1 : 0.5));
    painter->drawRoundedRect(bar, 4, 4);
    painter->restore();
  }

 private:
  TableModel* model_;
};

}  // namespace

QImage readPicture(const QString& path, double pixelRatio) {
  const QImage whole = QImageReader(path).read();
  if (whole.isNull()) return {};
  const int side = qRound(kPictureSide * pixelRatio);
  // A small picture keeps its pixels, which are what the model gets.
  QImage picture = whole.scaled(side, side, Qt::KeepAspectRatio,
                                whole.width() < side / 2 ? Qt::FastTransformation : Qt::SmoothTransformation);
  picture.setDevicePixelRatio(pixelRatio);
  return picture;
}

VerdictView::VerdictView()
    : picture_(label({}, "picture")),
      verdict_(new ElidedLabel("figure")),
      caption_(new ElidedLabel("muted")),
      model_(new TableModel({{tr("Class")}, {}, {tr("Probability"), true}}, this)) {
  picture_->setObjectName("picture");
  picture_->setAccessibleName(tr("The picture"));
  picture_->setAlignment(Qt::AlignCenter);
  picture_->setFixedSize(kPictureSide, kPictureSide);
  verdict_->setObjectName("verdict");
  for (QLabel* line : {verdict_, caption_}) line->setFixedWidth(kPictureSide);
  QTableView* classes = table(model_, "classes");
  classes->setAccessibleName(tr("The classes' probabilities"));
  classes->setItemDelegateForColumn(kBarColumn, new BarDelegate(model_));
  classes->verticalHeader()->setDefaultSectionSize(36);
  classes->horizontalHeader()->setSectionResizeMode(kBarColumn, QHeaderView::Stretch);
  classes->setColumnWidth(0, 140);
  setLayout(row({column({picture_, verdict_, caption_, kStretch}, {0, 8, 0, 0}), classes}, {kGap, 0, kGap, 8}, 24));
}

void VerdictView::showVerdict(const QImage& picture, const QString& caption, const QStringList& classes,
                              const QList<double>& probabilities) {
  if (picture.isNull()) {
    picture_->setText(tr("No preview"));
  } else {
    picture_->setPixmap(QPixmap::fromImage(picture));
  }
  QList<int> order(probabilities.size());
  std::iota(order.begin(), order.end(), 0);
  std::ranges::sort(order, {}, [&](int output) { return std::pair(-probabilities[output], output); });
  QList<Row> rows;
  for (const int output : std::as_const(order)) {
    const QString key = QString::number(output);
    rows.append({key, {classes.value(output, key), {}, percentText(probabilities[output])}});
    rows.last().share = probabilities[output];
  }
  model_->setRows(rows);
  verdict_->setText(rows.value(0).cells.value(0));
  caption_->setText(caption);
}

}  // namespace trainyard
