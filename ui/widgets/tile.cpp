#include "ui/widgets/tile.h"

#include "ui/widgets/parts.h"

namespace trainyard {

Tile::Tile(const QString& name, const QString& title)
    : figure_(new ElidedLabel("figure")), remark_(new ElidedLabel("caption")) {
  setObjectName(name);
  // Tiles in a row share it equally, so none moves when a figure grows.
  setSizePolicy(QSizePolicy::Ignored, QSizePolicy::Fixed);
  setLayout(column({label(title, "caption"), figure_, remark_}, {}, 1));
}

void Tile::setFigure(const QString& figure, const QString& remark) {
  figure_->setText(figure);
  remark_->setText(remark);
}

QString Tile::figure() const { return figure_->text(); }

}  // namespace trainyard
