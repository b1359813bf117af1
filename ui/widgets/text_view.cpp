#include "ui/widgets/text_view.h"

#include <QRegularExpression>
#include <QScrollBar>
#include <QSyntaxHighlighter>

#include "ui/theme/theme.h"

namespace trainyard {
namespace {

class YamlKeys : public QSyntaxHighlighter {
 public:
  explicit YamlKeys(QTextDocument* document) : QSyntaxHighlighter(document) {
    connect(&Theme::instance(), &Theme::changed, this, &QSyntaxHighlighter::rehighlight);
  }

 protected:
  void highlightBlock(const QString& text) override {
    static const QRegularExpression key(R"(^\s*[\w.]+:)");
    const auto length = static_cast<int>(key.match(text).capturedLength());
    setFormat(0, length, color(ColorRole::kAccent));
    static const QRegularExpression code(R"(^(?:"(?:[^"\\]|\\.)*+"|\S#|[^#])*+)");
    const auto comment = static_cast<int>(code.match(text).capturedLength());
    setFormat(comment, static_cast<int>(text.size()) - comment, color(ColorRole::kMuted));
  }
};

}  // namespace

TextView::TextView(const QString& name, Kind kind) : kind_(kind) {
  setObjectName(name);
  setReadOnly(true);
  setFont(codeFont());
  if (kind == Kind::kYaml) new YamlKeys(document());
}

void TextView::showText(const QString& text) {
  if (std::exchange(text_, text) == text) return;
  QScrollBar* bar = verticalScrollBar();
  const int place = bar->value();
  const bool follows = kind_ == Kind::kLog && place == bar->maximum();
  setPlainText(text);
  bar->setValue(follows ? bar->maximum() : place);
}

}  // namespace trainyard
