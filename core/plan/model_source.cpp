#include "plan/model_source.h"

#include <fmt/format.h>

#include "base/error.h"
#include "hub/model_folder.h"
#include "plan/families/families.h"

namespace trainyard {
namespace {

constexpr std::string_view kPresetPrefix = "preset:";

/// A preset is as wide as its tokenizer needs.
void adopt_vocabulary(Json& config, const TextFormat& text) {
  config["vocab_size"] = text.vocabulary_size();
  config["bos_token_id"] = text.begin_token().value_or(text.end_token());
  config["eos_token_id"] = text.end_token();
}

}  // namespace

bool is_preset(const std::string& source) { return source.starts_with(kPresetPrefix); }

ModelSource open_model_source(const ModelSettings& settings, const ProgressSink& progress) {
  ModelSource source;
  std::filesystem::path config_file = settings.source;
  if (is_preset(settings.source)) {
    source.config = preset_config(settings.source.substr(kPresetPrefix.size()));
  } else {
    source.folder = find_model_folder("model.source", settings.source, ModelFiles::kDescription, progress);
    config_file = *source.folder / "config.json";
    source.config = read_json(config_file);
  }
  // Before the tokenizer, so that an unsupported model is refused as that and not for the tokenizer it brings.
  Decoder decoder = read_decoder(ModelConfig(config_file, source.config));

  auto tokenizer_folder = source.folder;
  if (settings.tokenizer != "auto") {
    tokenizer_folder = find_model_folder("model.tokenizer", settings.tokenizer, ModelFiles::kDescription, progress);
  }
  source.text = TextFormat::load(tokenizer_folder, settings.chat_template);
  if (!source.folder) {
    adopt_vocabulary(source.config, source.text);
    decoder.vocabulary = source.text.vocabulary_size();
  }

  if (settings.dropout) {
    decoder.embedding_dropout = decoder.residual_dropout = *settings.dropout;
    decoder.attention_dropout = 0;
  }
  source.spec = describe_tensors(decoder, settings.lora);
  return source;
}

}  // namespace trainyard
