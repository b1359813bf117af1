#include "checkpoint/saved_model.h"

#include <algorithm>

#include "base/error.h"
#include "base/files.h"
#include "plan/job.h"
#include "plan/model_config.h"
#include "run/run_folder.h"

namespace trainyard {
namespace {

ModelSettings settings_of_speech_export(const fs::path& folder) {
  ModelSettings settings{.source = folder, .encoder = folder, .audio = EncoderSource::saved_settings(folder)};
  const bool is_for_mooer = fs::exists(folder / kMooerAudioFile);
  const fs::path lora = is_for_mooer ? folder / kMooerLoraFolder : folder;
  if (fs::exists(lora / "adapter_config.json")) {
    settings.source = ModelConfig::read(lora / "adapter_config.json").text("base_model_name_or_path", "");
    settings.tokenizer = lora;
    settings.lora = LoraSettings{.adapter = lora};
  }
  return settings;
}

}  // namespace

SavedModel SavedModel::of_run(const std::filesystem::path& run, const std::optional<std::string>& from,
                              const ProgressSink& progress) {
  SavedModel model{.recipe = read_run_recipe(run)};
  if (from) model.checkpoint = find_checkpoint(run, *from, model.notices);
  model.source = ModelSource::open_kept(model.recipe.model, model.recipe.output / run_files::kModel);
  if (model.checkpoint &&
      model.checkpoint->model_fingerprint != frozen_fingerprint(model.recipe, model.source, progress)) {
    const std::string& encoder = model.recipe.model.encoder;
    throw SettingError("model.source", "The weights of " + model.recipe.model.source +
                                           (encoder.empty() ? "" : " or " + encoder) +
                                           " are not those that this adapter was trained on. Restore them first.");
  }
  return model;
}

SavedModel SavedModel::of_source(const std::string& source, const ProgressSink& progress) {
  SavedModel model;
  model.recipe.model.source = std::filesystem::exists(source) ? std::filesystem::absolute(source).string() : source;
  if (const fs::path folder = model.recipe.model.source; fs::exists(folder / kSpeechFile)) {
    model.recipe.model = settings_of_speech_export(folder);
  }
  model.source = ModelSource::open(model.recipe.model, progress);
  if (model.source.encoder) {
    model.recipe.task = Task::kSpeech;
  } else if (!model.source.reads_text()) {
    model.recipe.task = Task::kImage;
  } else if (!model.source.text().has_chat_template()) {
    model.recipe.task = Task::kPretrain;
  }
  return model;
}

std::vector<Token> SavedModel::stop_tokens() const {
  std::vector<Token> stops;
  const auto add = [&](Token stop) {
    if (stop >= 0 && std::ranges::count(stops, stop) == 0) stops.push_back(stop);
  };
  // One id or a list of them, and JSON iterates over either.
  for (const Json& stop : source.generation_config.value("eos_token_id", Json())) {
    if (stop.is_number_integer()) add(stop.get<Token>());
  }
  for (const Token stop : source.text().stop_tokens()) add(stop);
  return stops;
}

std::optional<std::string> SavedModel::stop_text() const {
  const TextFormat& text = source.text();
  std::string marker = text.end_of_turn();
  const auto spells_it = [&](Token stop) { return text.decode({&stop, 1}) == marker; };
  if (marker.empty() || std::ranges::any_of(text.stop_tokens(), spells_it)) return std::nullopt;
  return marker;
}

}  // namespace trainyard
