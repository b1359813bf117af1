#include "plan/model_source.h"

#include <optional>

#include "base/files.h"
#include "hub/model_folder.h"
#include "plan/families/families.h"

namespace trainyard {
namespace {

constexpr std::string_view kPresetPrefix = "preset:";
constexpr const char* kConfigFile = "config.json";
constexpr const char* kGenerationFile = "generation_config.json";
constexpr const char* kOriginFile = "origin.json";

Decoder read_configs(ModelSource& source, const fs::path& folder) {
  source.config = read_json(folder / kConfigFile);
  if (const fs::path file = folder / kGenerationFile; fs::exists(file)) {
    source.generation_config = ModelConfig(file, read_json(file)).values();
  }
  return read_decoder(ModelConfig(folder / kConfigFile, source.config));
}

/// A preset is as wide as its tokenizer needs.
Decoder read_preset(ModelSource& source) {
  source.config["vocab_size"] = source.text.vocabulary_size();
  source.config["bos_token_id"] = source.text.begin_token().value_or(source.text.end_token());
  source.config["eos_token_id"] = source.text.end_token();
  return read_decoder(ModelConfig(source.name, source.config));
}

TextFormat load_text(const ModelSettings& settings, std::optional<fs::path> folder, const ProgressSink& progress) {
  if (settings.tokenizer != "auto") {
    folder = find_model_folder("model.tokenizer", settings.tokenizer, ModelFiles::kDescription, progress);
  }
  return TextFormat::load(folder, settings.chat_template);
}

ModelSpec describe(Decoder decoder, const ModelSettings& settings) {
  if (settings.dropout) {
    decoder.embedding_dropout = decoder.residual_dropout = *settings.dropout;
    decoder.attention_dropout = 0;
  }
  return describe_tensors(decoder, settings.lora);
}

}  // namespace

bool is_preset(const std::string& source) { return source.starts_with(kPresetPrefix); }

ModelSource ModelSource::open(const ModelSettings& settings, const ProgressSink& progress) {
  ModelSource source{.name = settings.source, .weights = settings.source};
  if (is_preset(source.name)) {
    source.config = preset_config(source.name.substr(kPresetPrefix.size()));
    source.text = load_text(settings, std::nullopt, progress);
    source.spec = describe(read_preset(source), settings);
    return source;
  }
  const fs::path folder = find_model_folder("model.source", source.name, ModelFiles::kDescription, progress);
  // Before the tokenizer, so that an unsupported model is refused as that and not for the tokenizer it brings.
  source.spec = describe(read_configs(source, folder), settings);
  source.text = load_text(settings, folder, progress);
  return source;
}

void ModelSource::save(const fs::path& folder) const {
  replace_file(folder / kConfigFile, json_document(config));
  replace_file(folder / kGenerationFile, json_document(generation_config));
  text.save(folder);
}

void ModelSource::keep(const fs::path& folder) const {
  fs::remove_all(folder);
  fs::create_directories(folder);
  save(folder);
  replace_file(folder / kOriginFile, json_document({{"source", name}, {"weights", weights}}));
}

ModelSource ModelSource::open_kept(const ModelSettings& settings, const fs::path& folder) {
  ModelSource source{.name = settings.source, .weights = settings.source};
  source.spec = describe(read_configs(source, folder), settings);
  source.text = TextFormat::load(folder, "auto");
  // For a hub model this is the snapshot of one revision, which stays in the cache when the name moves on.
  const ModelConfig origin(folder / kOriginFile, read_json(folder / kOriginFile));
  if (const std::string weights = origin.text("weights", "");
      origin.text("source", "") == source.name && fs::exists(weights)) {
    source.weights = weights;
  }
  return source;
}

}  // namespace trainyard
