#include "ui/widgets/tile.h"

#include "ui/widgets/parts.h"

namespace trainyard {

Tile::Tile(const QString& name, const QString& title)
    : title_(label(title, "caption")), figure_(new ElidedLabel("figure")), remark_(new ElidedLabel("caption")) {
  setObjectName(name);
  // Tiles in a row share it equally, so none moves when a figure grows.
  setSizePolicy(QSizePolicy::Ignored, QSizePolicy::Fixed);
  setLayout(column({title_, figure_, remark_}, {}, 1));
}

void Tile::setTitle(const QString& title) { title_->setText(title); }

void Tile::setFigure(const QString& figure, const QString& remark) {
  figure_->setText(figure);
  remark_->setText(remark);
}

QString Tile::figure() const { return figure_->text(); }

}  // namespace trainyard
