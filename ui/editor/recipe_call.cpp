#include "ui/editor/recipe_call.h"

#include <QTemporaryDir>

#include "base/error.h"
#include "base/files.h"
#include "recipe/settings.h"
#include "recipe/values.h"
#include "recipe/yaml/recipe_yaml.h"
#include "ui/editor/recipe_document.h"
#include "ui/support/background.h"

namespace trainyard {
namespace {

/// The user's file, and the overrides that make `edited` of it.
QStringList asTyped(const RecipeFile& file, const Recipe& edited) {
  QStringList words = {file.path};
  Recipe saved;
  try {
    saved = read_recipe(toPath(file.path));
  } catch (const InputError&) {
    saved = {};  // It cannot be used as it is, so every setting is spelt out.
  }
  for (const Setting& setting : settings()) {
    const std::string value = get_setting(edited, setting.key);
    if (value == get_setting(saved, setting.key) || (!edited.model.lora && setting.key.starts_with("model.lora."))) {
      continue;
    }
    words.append(QString::fromStdString(setting.key + "=" + value));
  }
  return words;
}

}  // namespace

void RecipeCall::start(const Request& request) {
  cancel();
  isBusy_ = true;
  outlivesWindow_ = request.outlivesWindow;
  const RecipeDraft* draft = document_->draft();
  const auto prepare = [this, request, call = calls_, file = document_->file(), yaml = draft->yaml(),
                        output = draft->recipe().output]() -> Continuation {
    Recipe recipe = parse_recipe(yaml.toStdString(), file.base);
    recipe.output = resolve_path(output, file.base);
    const auto folder = std::make_shared<QTemporaryDir>();
    if (!folder->isValid()) throw std::runtime_error(folder->errorString().toStdString());
    const QString copy = folder->filePath("recipe.yaml");
    replace_file(toPath(copy), recipe_to_yaml(recipe), Durability::kCached);
    const QStringList shown =
        request.isQuiet ? QStringList() : request.command + asTyped(file, recipe) + request.options;
    return [this, call, folder, shown, arguments = request.command + QStringList(copy) + request.options] {
      if (call != calls_) return;
      invocation_ = shown.isEmpty() ? Invocation::startQuietly(arguments) : Invocation::start(arguments, shown);
      connect(invocation_, &QObject::destroyed, invocation_, [folder] { folder->remove(); });
      follow(invocation_);
    };
  };
  inBackground(this, prepare, [this, call = calls_](const QString& message) {
    if (call != calls_) return;
    isBusy_ = false;
    emit failed(Refusal::from(message));
  });
}

void RecipeCall::follow(Invocation* invocation) {
  connect(invocation, &Invocation::progressed, this, [this, call = calls_](const QString& line, int percent) {
    // Notices are no progress, and come again with the result.
    if (call == calls_ && !line.startsWith("note: ")) emit progressed(line, percent);
  });
  connect(invocation, &Invocation::failed, this, [this, call = calls_](const Refusal& refusal) {
    if (call != calls_) return;
    isBusy_ = false;
    emit failed(refusal);
  });
  connect(invocation, &Invocation::succeeded, this,
          [this, call = calls_, matters = outlivesWindow_](const QString& output) {
            if (call == calls_) isBusy_ = false;
            if (call == calls_ || matters) emit succeeded(output);
          });
}

void RecipeCall::cancel() {
  ++calls_;
  if (std::exchange(isBusy_, false) && invocation_) invocation_->cancel();
  invocation_.clear();
}

void RecipeCall::abandon() {
  if (!outlivesWindow_) cancel();
}

}  // namespace trainyard
