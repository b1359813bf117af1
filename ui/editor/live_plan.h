#pragma once

#include <QJsonObject>
#include <QTimer>

#include "ui/editor/recipe_call.h"

namespace trainyard {

/// Keeps a recipe's plan up to date after edits, as far as that needs no download and little time.
class LivePlan : public QObject {
  Q_OBJECT
 public:
  explicit LivePlan(RecipeDocument* document);

  /// It plans only while it is active.
  void setActive(bool active);
  /// Takes the output of a check that was made with options(), when the recipe had this signature.
  void accept(const QString& report, const QString& signature);
  /// Plans again although no setting has changed, since a file may have.
  void forget();

  static QStringList options() { return {"--fit", "--plan-only", "--json"}; }
  /// Changes when a setting does. Empty while the recipe cannot be used.
  [[nodiscard]] QString signature() const;
  /// The last plan, which may be that of earlier settings. Empty if there is none.
  [[nodiscard]] const QJsonObject& report() const { return report_; }
  [[nodiscard]] bool isCurrent() const { return !report_.isEmpty() && planned_ == signature(); }
  /// Why there is no plan, unless one is on its way.
  [[nodiscard]] QString remark() const { return remark_; }
  [[nodiscard]] bool hasFailed() const { return hasFailed_; }

 signals:
  void changed();

 private:
  void follow();
  void giveUp(const QString& remark, bool isFailure);

  RecipeDocument* document_;
  RecipeCall call_;
  QTimer pause_;
  QTimer patience_;
  QJsonObject report_;
  QString wanted_;
  QString planned_;
  QString remark_;
  bool hasFailed_ = false;
  bool isActive_ = false;
};

}  // namespace trainyard
