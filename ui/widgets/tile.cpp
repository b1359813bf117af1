#include "ui/widgets/tile.h"

#include "ui/widgets/parts.h"

namespace trainyard {

Tile::Tile(const QString& name, const QString& title)
    : title_(label(title, "caption")), value_(new ElidedLabel("value")), note_(new ElidedLabel("caption")) {
  setObjectName(name);
  // Tiles share a row equally, so that none moves when a value gets longer.
  setSizePolicy(QSizePolicy::Ignored, QSizePolicy::Fixed);
  setLayout(column({title_, value_, note_}, {}, 1));
}

void Tile::setTitle(const QString& title) { title_->setText(title); }

void Tile::setValue(const QString& value, const QString& note) {
  value_->setText(value);
  note_->setText(note);
}

QString Tile::value() const { return value_->text(); }

}  // namespace trainyard
