#include "model/source/model_source.h"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <optional>

#include "base/error.h"
#include "base/files.h"
#include "hub/model_folder.h"
#include "modalities/image/image_modality.h"
#include "modalities/speech/speech_modality.h"
#include "modalities/text/text_modality.h"
#include "model/families/families.h"
#include "model/parts/decoder_spec.h"
#include "model/parts/part.h"
#include "model/source/description.h"
#include "model/source/peft_adapter.h"
#include "model/source/resized_embeddings.h"
#include "model/source/text_config.h"
#include "recipe/values.h"

namespace trainyard {
namespace {

constexpr std::string_view kPresetPrefix = "preset:";
constexpr const char* kConfigFile = "config.json";
constexpr const char* kGenerationFile = "generation_config.json";

bool leaves_no_template(const std::string& setting) { return setting == "none" || setting == "pai"; }

bool holds_tokenizer(const fs::path& folder) {
  constexpr std::array kVocabularies = {"tokenizer.json", "tokenizer.model", "qwen.tiktoken", "merges.txt"};
  return std::ranges::any_of(kVocabularies, [&](const char* file) { return fs::exists(folder / file); });
}

/// Uses the adapter's own tokenizer and chat template, unless the recipe names others.
ModelSettings with_adapters_text(ModelSettings settings, const PeftAdapter& adapter, const ProgressSink& progress) {
  const fs::path folder =
      find_model_folder("model.lora.adapter", settings.lora->adapter, ModelFiles::kConfigs, progress);
  if (settings.tokenizer == "auto" && holds_tokenizer(folder)) settings.tokenizer = folder;
  if (settings.chat_template != "auto") return settings;
  const fs::path own_template = folder / kChatTemplateFile;
  if (const std::string instead = adapter.record().text("template", ""); leaves_no_template(instead)) {
    settings.chat_template = instead;
  } else if (settings.tokenizer != folder && fs::exists(own_template)) {
    settings.chat_template = own_template;
  }
  return settings;
}

/// Recipe values are read as strings, and the string "false" would be truthy in a template.
Json template_argument(const std::string& text) {
  const std::string word = lower_case(text);
  if (word == "true" || word == "false") return word == "true";
  return Json::accept(text) ? Json::parse(text) : Json(text);
}

TextFormat load_text(const ModelSettings& settings, const ModelDescription& from) {
  const std::optional<fs::path> folder =
      settings.tokenizer == "auto"
          ? from.folder
          : find_model_folder("model.tokenizer", settings.tokenizer, ModelFiles::kConfigs, from.progress);
  TemplateOptions options{.date = settings.template_date == "auto" ? "" : settings.template_date};
  for (const auto& [name, text] : settings.template_kwargs) options.variables[name] = template_argument(text);
  return TextFormat::load(folder, settings.chat_template, options);
}

/// Returns the adapter's LoRA settings, and resizes `decoder` to the adapter's vocabulary.
LoraSettings adopt_adapter(ModelSource& source, const std::shared_ptr<const PeftAdapter>& adapter,
                           const LoraSettings& given, Decoder& decoder) {
  source.tables = ResizedEmbeddings::of_adapter(adapter, decoder);
  if (source.tables) {
    source.notices.push_back(fmt::format("The embedding and the head have the adapter's {} rows, not the model's {}.",
                                         source.tables->rows(), decoder.vocab_size));
    set_vocab_size(source.config, decoder, source.tables->rows());
  }
  if (const fs::path file = adapter->folder() / kGenerationFile; fs::exists(file)) {
    source.generation_config.update(ModelConfig::read(file).values());
  }
  LoraSettings lora = adapter->settings(given, decoder);
  source.notices.push_back(fmt::format("The adapter has rank {} and alpha {}{}, on {}.", lora.rank, lora.alpha,
                                       lora.rslora ? " with rsLoRA" : "", fmt::join(lora.targets, ", ")));
  if (adapter->dropout() != lora.dropout) {
    source.notices.push_back(fmt::format("The adapter was trained with dropout {}, and model.lora.dropout is {}.",
                                         adapter->dropout(), lora.dropout));
  }
  return lora;
}

void complete(ModelSource& source, Decoder decoder, const ModelDescription& from) {
  std::optional<LoraSettings> lora = from.settings.lora;
  const bool reads_adapter = lora && !lora->adapter.empty() && !from.is_resolved;
  const auto adapter = reads_adapter ? std::make_shared<const PeftAdapter>(lora->adapter, from.progress) : nullptr;
  const ModelSettings for_text = adapter ? with_adapters_text(from.settings, *adapter, from.progress) : from.settings;
  source.set_text(load_text(for_text, from));
  const bool has_two_tokenizers =
      for_text.tokenizer != from.settings.tokenizer && from.folder && holds_tokenizer(*from.folder);
  if (has_two_tokenizers && for_text.chat_template == "auto" && !source.text().has_chat_template()) {
    // Adapters are often published without a chat template, in which case the base model's is kept.
    TextFormat own = load_text(from.settings, from);
    if (own.has_chat_template() && own.vocabulary_size() == source.text().vocabulary_size())
      source.set_text(std::move(own));
  }
  source.own_system = source.text().default_system();
  if (leaves_no_template(for_text.chat_template)) source.instead_of_template = for_text.chat_template;
  if (!from.folder) {
    // A preset's vocabulary is the larger of its tokenizer's and that of the real model that it imitates.
    const TextFormat& text = source.text();
    set_vocab_size(source.config, decoder,
                   std::max<std::int64_t>(text.vocabulary_size(), source.config.value("vocab_size", 0)));
    source.config["bos_token_id"] = text.bos_token_id().value_or(text.eos_token_id());
    source.config["eos_token_id"] = text.eos_token_id();
    decoder = read_decoder(ModelConfig(source.name, source.config));
  } else if (const fs::path file = *from.folder / kGenerationFile; fs::exists(file)) {
    source.generation_config = ModelConfig::read(file).values();
  }
  if (from.settings.dropout) {
    decoder.embedding_dropout = decoder.residual_dropout = *from.settings.dropout;
    decoder.attention_dropout = 0;
  }
  decoder.balance_loss = from.settings.balance_loss.value_or(decoder.balance_loss);
  if (adapter) lora = adopt_adapter(source, adapter, *lora, decoder);
  source.spec = with_quantization(make_model_spec(decoder, lora), from.settings.quantize);
  if (from.settings.encoder.empty()) return;
  const EncoderSource& encoder = source.encoder.emplace(EncoderSource::open(from.settings, from.progress));
  source.spec = with_audio(source.spec, encoder.encoder, encoder.settings);
  SpeechFormat speech{source.text(), encoder.features(), encoder.settings.stack, encoder.settings.prompt};
  source.modality = std::make_shared<const SpeechModality>(std::move(speech), !encoder.settings.adapter.empty());
}

void complete(ModelSource& source, const ConvNet& net, const ModelDescription& from) {
  if (from.settings.lora) {
    throw SettingError("model.lora", fmt::format("LoRA does not adapt the convolutions of {}. Leave model.lora out to "
                                                 "train every weight.",
                                                 source.name));
  }
  if (from.settings.dropout.value_or(0) > 0) {
    throw SettingError("model.dropout", fmt::format("{} has no dropout. Leave this setting out.", source.name));
  }
  const auto images = std::make_shared<const ImageModality>(net.images);
  if (from.folder) images->check_saved_preprocessing(*from.folder);
  source.modality = images;
  source.spec = make_model_spec(net);
}

}  // namespace

ModelSource read_source(const ModelDescription& from) {
  ModelSource source{.name = from.settings.source, .weights = from.settings.source};
  if (from.settings.lora) source.adapter = from.settings.lora->adapter;
  const fs::path origin = from.folder ? *from.folder / kConfigFile : fs::path(source.name);
  if (from.folder && !fs::exists(origin) && fs::exists(*from.folder / "adapter_config.json")) {
    throw SettingError("model.source", fmt::format("{} is an adapter. Name its base model here, and the adapter in "
                                                   "model.lora.adapter.",
                                                   source.name));
  }
  source.config = from.config;
  if (source.config.is_null()) {
    source.config = from.folder ? read_json(origin) : preset_config(source.name.substr(kPresetPrefix.size()));
  }
  // Read the config first, so that an unsupported architecture is reported before any tokenizer error.
  std::visit([&](const auto& architecture) { complete(source, architecture, from); },
             read_architecture(ModelConfig(origin, source.config)));
  if (from.settings.balance_loss.value_or(0) > 0 && parts_of<ExpertsSpec>(source.spec).empty()) {
    throw SettingError("model.balance_loss",
                       fmt::format("{} has no experts to balance. Leave this setting out.", source.name));
  }
  return source;
}

bool is_preset(const std::string& source) { return source.starts_with(kPresetPrefix); }

std::string model_named_in(const fs::path& folder, const std::string& name) {
  return name.starts_with('.') ? (fs::weakly_canonical(folder) / name).lexically_normal().string() : name;
}

ModelSource ModelSource::open(const ModelSettings& settings, const ProgressSink& progress) {
  if (is_preset(settings.source)) return read_source({settings, std::nullopt, progress});
  const fs::path folder = find_model_folder("model.source", settings.source, ModelFiles::kConfigs, progress);
  ModelSource source = read_source({settings, folder, progress});
  if (has_weight_files(folder)) source.weights = folder;
  return source;
}

const TextFormat& ModelSource::text() const {
  if (!has_tokenizer()) throw std::logic_error(fmt::format("{} has no tokenizer.", name));
  return *modality->text();
}

void ModelSource::set_text(TextFormat format) { modality = std::make_shared<const TextModality>(std::move(format)); }

void ModelSource::use_system(const Recipe& recipe) {
  if (!has_chat_rows(recipe.task) || !has_tokenizer() || encoder) return;
  set_text(text().with_system(recipe.data.system.empty() ? own_system : recipe.data.system));
}

ModelSource ModelSource::language_model() const {
  ModelSource alone = *this;
  alone.set_text(text());
  alone.encoder.reset();
  ModelSpec& own = alone.spec;
  const auto is_audio_tensor = [](const TensorSpec& tensor) { return tensor.part != ModelPart::kMain; };
  own.blocks.erase(own.blocks.begin(), own.blocks.begin() + static_cast<std::ptrdiff_t>(spec.audio()->blocks()));
  std::erase_if(own.blocks.front(),
                [&](const TensorGroup& group) { return is_audio_tensor(own.tensors[group.front()]); });
  std::erase_if(own.tensors, is_audio_tensor);
  std::get<DecoderSpec>(own.net).audio.reset();
  return alone;
}

void ModelSource::set_classes(const std::vector<std::string>& classes) {
  Json& names = config["id2label"] = Json::object();
  for (const std::string& each : classes) names[std::to_string(names.size())] = each;
  complete(*this, std::get<ConvNet>(read_architecture(ModelConfig(name, config))), {});
}

void ModelSource::save(const fs::path& folder) const {
  replace_file(folder / kConfigFile, json_document(config));
  if (has_tokenizer()) replace_file(folder / kGenerationFile, json_document(generation_config));
  modality->save(folder);
  if (encoder) encoder->save(folder);
}

}  // namespace trainyard
