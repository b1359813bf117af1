#include "saved_model/saved_model.h"

#include <fmt/format.h>

#include <algorithm>
#include <utility>

#include "base/error.h"
#include "base/files.h"
#include "hub/hub_name.h"
#include "job/job.h"
#include "job/run_base.h"
#include "model/model_config.h"
#include "model/parts/part.h"
#include "model/source/base_weights.h"
#include "model/source/peft_adapter.h"
#include "model/source/text_config.h"
#include "recipe/settings.h"
#include "run/checkpoints/final_checkpoint.h"
#include "run/run_folder.h"

namespace trainyard {
namespace {

ModelSettings settings_of_speech_export(const fs::path& folder) {
  ModelSettings settings{.source = folder, .encoder = folder, .audio = EncoderSource::saved_settings(folder)};
  const bool is_for_mooer = fs::exists(folder / kMooerAudioFile);
  const fs::path lora = is_for_mooer ? folder / kMooerLoraFolder : folder;
  if (fs::exists(lora / "adapter_config.json")) {
    settings.source =
        model_named_in(lora, ModelConfig::read(lora / "adapter_config.json").text("base_model_name_or_path", ""));
    settings.tokenizer = lora;
    settings.lora = LoraSettings{.adapter = lora};
  }
  return settings;
}

/// Reads what SavedModel::data_record() wrote.
void read_data_record(const fs::path& file, Recipe& recipe) {
  const Json record = read_json(file);
  if (!record.contains("data")) return;
  try {
    const Json& data = record.at("data");
    recipe.data.columns = data.value("columns", recipe.data.columns);
    recipe.data.system = data.value("system", "");
    // Without a chat template, nothing else tells that the model learned replies.
    if (data.value("task", "") == "sft" && recipe.task == Task::kPretrain) recipe.task = Task::kSft;
  } catch (const Json::exception&) {
    throw FileError(file, "Its `data` must be an object with the texts `task` and `system`, and the object `columns`.");
  }
}

/// As in transformers, config.json stands in for a missing generation_config.json.
Json configured_eos(const ModelSource& source) {
  const Json text_config = is_multimodal(source) ? source.config.value("text_config", Json()) : Json();
  for (const Json* config : {&source.generation_config, &source.config, &text_config}) {
    if (config->contains("eos_token_id") && !config->at("eos_token_id").is_null()) return config->at("eos_token_id");
  }
  return {};
}

Checkpoint final_checkpoint(const Recipe& recipe, std::vector<std::string>& notices) {
  const std::optional<std::int64_t> early_stop = early_stop_of(recipe);
  if (!early_stop) return find_checkpoint(recipe.output, "latest", notices);
  Checkpoint best = find_checkpoint(recipe.output, "best", notices);
  notices.push_back(
      fmt::format("The run stopped early at step {}, so this is its best checkpoint, of step {}. "
                  "Use --from latest for the last checkpoint.",
                  *early_stop, best.position.step));
  return best;
}

[[noreturn]] void throw_base_model_error(const SavedModel& model, const std::string& problem) {
  throw SettingError("model.source", fmt::format("{} Name the base model's folder with --base-model, or permanently as "
                                                 "model.source in {}.",
                                                 problem, (model.recipe.output / run_files::kRecipe).string()));
}

void verify_base_model(SavedModel& model, const RunModelOptions& options, const ProgressSink& progress) {
  ModelSource& source = model.source;
  const bool uses_base = !is_preset(source.weights) && (!model.checkpoint || source.spec.has_frozen(ModelPart::kMain));
  const bool base_is_optional = uses_base && options.adapter_alone && options.base_model.empty() && !source.encoder;
  // The old path still identifies a hub model's commit.
  const auto drop_base = [&] { source.name = std::exchange(source.weights, ""); };
  if (base_is_optional && !has_weight_files(source.weights)) {
    drop_base();
    return;
  }
  // A snapshot that is missing from the hub cache is downloaded again.
  const bool is_local = fs::path(source.weights).is_absolute() && !HubName::of_snapshot(source.weights);
  if (uses_base && is_local && !fs::exists(source.weights)) {
    throw_base_model_error(model, fmt::format("The base model is no longer in {}.", source.weights));
  }
  if (!model.checkpoint) require_run_base(model.recipe, source, progress);
  if (!model.checkpoint && options.base_model.empty()) return;

  const std::string expected =
      model.checkpoint ? model.checkpoint->model_fingerprint : read_input_fingerprints(model.recipe.output).model;
  try {
    if (expected == frozen_fingerprint(model.recipe, source, progress)) return;
  } catch (const FileError&) {
    // The folder now holds weights with other shapes.
    if (!base_is_optional) throw;
  }
  if (!base_is_optional) {
    const std::string& encoder = model.recipe.model.encoder;
    throw_base_model_error(model, fmt::format("The weights of {}{} are not those that this adapter was trained on.",
                                              source.name, encoder.empty() ? "" : " or " + encoder));
  }
  drop_base();
}

}  // namespace

SavedModel SavedModel::of_run(const std::filesystem::path& run, const RunModelOptions& options,
                              const ProgressSink& progress) {
  SavedModel model{.recipe = read_run_recipe(run)};
  if (!options.untrained) {
    model.checkpoint = options.from.empty() ? final_checkpoint(model.recipe, model.notices)
                                            : find_checkpoint(run, options.from, model.notices);
  }
  if (model.checkpoint && model.checkpoint->divergence_detector.has_diverged()) {
    model.notices.push_back(model.checkpoint->divergence_detector.divergence +
                            " Use --from step:N for an earlier checkpoint.");
  }
  if (!options.base_model.empty()) set_setting(model.recipe, "model.source", options.base_model, fs::current_path());
  model.source = ModelSource::open_run_copy(model.recipe.model, model.recipe.output / run_files::kModel);
  model.source.use_system(model.recipe);
  verify_base_model(model, options, progress);
  model.keep_experts_packed();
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
  } else if (!model.source.has_tokenizer()) {
    model.recipe.task = Task::kImage;
  } else if (!model.source.text().has_chat_template()) {
    model.recipe.task = Task::kPretrain;
  }
  if (const fs::path record = fs::path(model.recipe.model.source) / kExportRecordFile; fs::exists(record)) {
    read_data_record(record, model.recipe);
    model.source.use_system(model.recipe);
  }
  model.keep_experts_packed();
  return model;
}

void SavedModel::keep_experts_packed() {
  ModelSpec& spec = source.spec;
  const std::vector<const ExpertsSpec*> layers = parts_of<ExpertsSpec>(spec);
  if (checkpoint || spec.lora || layers.empty() || !layers.front()->part.mxfp4) return;
  for (const ExpertsSpec* experts : layers) {
    for (const LinearSpec* linear : {&experts->gate_up_proj, &experts->down_proj}) {
      spec.tensors[linear->weights.front()].trained = false;
    }
  }
  spec = with_quantization(spec, Quantization::kNone);
}

Json SavedModel::data_record() const {
  if (!traits_of(recipe.task).has_text_rows) return nullptr;
  // The pai template ignores the system message.
  const std::string system = source.instead_of_template == "pai" ? "" : source.text().default_system();
  if (recipe.data.columns.empty() && system.empty()) return nullptr;
  // Whatever the objective was, the export is a chat model, whose rows are a prompt and the reply to give.
  auto columns = recipe.data.columns;
  if (const auto chosen = columns.extract("chosen")) columns.try_emplace("response", chosen.mapped());
  for (const char* role : {"rejected", "label"}) columns.erase(role);
  const std::string task = has_chat_rows(recipe.task) ? "sft" : get_setting(recipe, "task");
  return {{"task", task}, {"columns", columns}, {"system", system}};
}

std::vector<Token> SavedModel::stop_tokens() const {
  std::vector<Token> stops;
  const auto add = [&](Token stop) {
    if (stop >= 0 && std::ranges::count(stops, stop) == 0) stops.push_back(stop);
  };
  // eos_token_id is one id or a list; Json iterates over both.
  for (const Json& stop : configured_eos(source)) {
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
