#include "ui/recipes/dropped_files.h"

#include <QFile>
#include <QFileInfo>
#include <QRegularExpression>

#include "base/error.h"
#include "recipe/draft.h"
#include "recipe/settings_file.h"
#include "recipe/yaml/recipe_yaml.h"
#include "run/run_folder.h"
#include "ui/support/background.h"

namespace trainyard {
namespace {

bool isDeepSpeedConfig(const QString& path) {
  // A config is small, and may have comments or unquoted keys. In a data file, quotes inside the text are escaped.
  constexpr qint64 kMaxConfigBytes = 100'000;
  static const QRegularExpression key(
      R"re((^|[{,])\s*"?(zero_optimization|train_batch_size|train_micro_batch_size_per_gpu|)re"
      R"re(gradient_accumulation_steps|gradient_clipping|optimizer|scheduler|fp16|bf16)"?\s*:)re",
      QRegularExpression::MultilineOption);
  QFile file(path);
  return file.size() <= kMaxConfigBytes && file.open(QIODevice::ReadOnly) && key.match(file.readAll()).hasMatch();
}

}  // namespace

bool isRecipeFile(const QString& path) {
  const QFileInfo file(path);
  // Use the suffix of a symlink's target.
  const QString suffix = QFileInfo(file.exists() ? file.canonicalFilePath() : path).suffix().toLower();
  if (suffix == "yaml" || suffix == "yml") return true;
  if (!file.isFile()) return false;
  try {
    const Draft draft = read_draft(read_settings_file(toPath(path)), {});
    return draft.lines.contains("model.source") || draft.lines.contains("data.train");
  } catch (const InputError&) {
    return false;
  }
}

DroppedKind classifyDropped(const QString& path) {
  static const QStringList kMedia = {"wav", "flac", "mp3", "ogg", "oga", "opus", "png", "jpg", "jpeg", "bmp", "gif"};
  const QString suffix = QFileInfo(path).suffix().toLower();
  if (is_run_folder(toPath(path))) return DroppedKind::kRun;
  if (QFile::exists(path + "/config.json")) return DroppedKind::kModel;
  if (isRecipeFile(path)) return DroppedKind::kRecipe;
  if ((suffix == "json" || suffix == "hjson") && isDeepSpeedConfig(path)) return DroppedKind::kDeepSpeedConfig;
  return kMedia.contains(suffix) ? DroppedKind::kMedia : DroppedKind::kData;
}

}  // namespace trainyard
