#include "ui/models/dropped_files.h"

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
  // A config is small, and may have comments or keys without quotes. A data file's own text has its quotes escaped.
  constexpr qint64 kLargestConfig = 100'000;
  static const QRegularExpression key(
      R"re((^|[{,])\s*"?(zero_optimization|train_batch_size|train_micro_batch_size_per_gpu|)re"
      R"re(gradient_accumulation_steps|gradient_clipping|optimizer|scheduler|fp16|bf16)"?\s*:)re",
      QRegularExpression::MultilineOption);
  QFile file(path);
  return file.size() <= kLargestConfig && file.open(QIODevice::ReadOnly) && key.match(file.readAll()).hasMatch();
}

}  // namespace

bool isRecipeFile(const QString& path) {
  const QFileInfo file(path);
  // A link's own name says nothing of what it leads to.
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

Dropped classifyDropped(const QString& path) {
  static const QStringList kMedia = {"wav", "flac", "mp3", "ogg", "oga", "opus", "png", "jpg", "jpeg", "bmp", "gif"};
  const QString suffix = QFileInfo(path).suffix().toLower();
  if (holds_run(toPath(path))) return Dropped::kRun;
  if (QFile::exists(path + "/config.json")) return Dropped::kModel;
  if (isRecipeFile(path)) return Dropped::kRecipe;
  if ((suffix == "json" || suffix == "hjson") && isDeepSpeedConfig(path)) return Dropped::kDeepSpeedConfig;
  return kMedia.contains(suffix) ? Dropped::kClipOrImage : Dropped::kData;
}

}  // namespace trainyard
