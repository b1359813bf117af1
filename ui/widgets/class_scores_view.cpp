#include "ui/widgets/class_scores_view.h"

#include <QHeaderView>
#include <QImageReader>
#include <QPainter>
#include <QStyledItemDelegate>
#include <QTableView>
#include <numeric>

#include "ui/models/format.h"
#include "ui/models/table_model.h"
#include "ui/widgets/parts.h"

namespace trainyard {
namespace {

constexpr int kImageSide = 280;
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

QImage readImage(const QString& path, double pixelRatio) {
  const QImage whole = QImageReader(path).read();
  if (whole.isNull()) return {};
  const int side = qRound(kImageSide * pixelRatio);
  // A small image keeps its pixels, which are what the model gets.
  QImage image = whole.scaled(side, side, Qt::KeepAspectRatio,
                              whole.width() < side / 2 ? Qt::FastTransformation : Qt::SmoothTransformation);
  image.setDevicePixelRatio(pixelRatio);
  return image;
}

VerdictView::VerdictView()
    : image_(label({}, "image")),
      verdict_(new ElidedLabel("figure")),
      caption_(new ElidedLabel("muted")),
      model_(new TableModel({{tr("Class")}, {}, {tr("Probability"), true}}, this)) {
  image_->setObjectName("image");
  image_->setAccessibleName(tr("The image"));
  image_->setAlignment(Qt::AlignCenter);
  image_->setFixedSize(kImageSide, kImageSide);
  verdict_->setObjectName("verdict");
  for (QLabel* line : {verdict_, caption_}) line->setFixedWidth(kImageSide);
  QTableView* classes = table(model_, "classes");
  classes->setAccessibleName(tr("The classes' probabilities"));
  classes->setItemDelegateForColumn(kBarColumn, new BarDelegate(model_));
  classes->verticalHeader()->setDefaultSectionSize(36);
  classes->horizontalHeader()->setSectionResizeMode(kBarColumn, QHeaderView::Stretch);
  classes->setColumnWidth(0, 140);
  setLayout(row({column({image_, verdict_, caption_, kStretch}, {0, 8, 0, 0}), classes}, {kGap, 0, kGap, 8}, 24));
}

void VerdictView::showVerdict(const QImage& image, const QString& caption, const QStringList& classes,
                              const QList<double>& probabilities) {
  if (image.isNull()) {
    image_->setText(tr("No preview"));
  } else {
    image_->setPixmap(QPixmap::fromImage(image));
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
