#include "ui/editor/live_plan.h"

#include <QJsonDocument>

#include "recipe/yaml/recipe_yaml.h"
#include "ui/editor/recipe_document.h"
#include "ui/support/background.h"

namespace trainyard {
namespace {

using namespace std::chrono_literals;

constexpr auto kPauseInTyping = 350ms;
constexpr auto kPatience = 10s;

}  // namespace

LivePlan::LivePlan(RecipeDocument* document) : document_(document), call_(document) {
  pause_.setSingleShot(true);
  patience_.setSingleShot(true);
  connect(document, &RecipeDocument::changed, this, &LivePlan::follow);
  connect(&pause_, &QTimer::timeout, this, [this] {
    call_.start({.command = {"check"}, .options = options() << "--offline", .isQuiet = true});
    patience_.start(kPatience);
  });
  connect(&patience_, &QTimer::timeout, this, [this] {
    call_.cancel();
    giveUp(tr("This data takes a while to read. Check reads it, and works out the steps and the memory."), false);
  });
  connect(&call_, &RecipeCall::succeeded, this, [this](const QString& report) { accept(report, wanted_); });
  connect(&call_, &RecipeCall::failed, this, [this](const Refusal& refusal) {
    if (needsDownload(refusal)) {
      giveUp(tr("Check downloads the model's description, and works out the steps and the memory."), false);
      return;
    }
    giveUp(refusal.text(), true);
    document_->draft()->blame(refusal);
  });
}

QString LivePlan::signature() const {
  const RecipeDraft* draft = document_->draft();
  if (!draft->obstacle().isEmpty()) return {};
  return fromPath(draft->base()) + "\n" + QString::fromStdString(recipe_to_yaml(draft->recipe()));
}

void LivePlan::setActive(bool active) {
  isActive_ = active;
  if (!active && (pause_.isActive() || call_.isBusy())) {
    wanted_.clear();
    pause_.stop();
    patience_.stop();
    call_.cancel();
  }
  follow();
}

void LivePlan::forget() {
  report_ = {};
  wanted_.clear();
  planned_.clear();
  follow();
}

void LivePlan::follow() {
  const QString now = signature();
  if (now != wanted_ && isActive_) {
    wanted_ = now;
    remark_.clear();
    hasFailed_ = false;
    call_.cancel();
    patience_.stop();
    pause_.stop();
    if (!now.isEmpty() && !isCurrent()) pause_.start(report_.isEmpty() && planned_.isEmpty() ? 0ms : kPauseInTyping);
  }
  emit changed();
}

void LivePlan::accept(const QString& report, const QString& signature) {
  if (signature == wanted_) pause_.stop();
  patience_.stop();
  report_ = QJsonDocument::fromJson(report.toUtf8()).object();
  planned_ = signature;
  remark_.clear();
  hasFailed_ = false;
  emit changed();
}

void LivePlan::giveUp(const QString& remark, bool isFailure) {
  patience_.stop();
  report_ = {};
  planned_ = wanted_;
  remark_ = remark;
  hasFailed_ = isFailure;
  emit changed();
}

}  // namespace trainyard
