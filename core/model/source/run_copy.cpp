// The copy of its model that a run keeps, from which the run itself is opened again, and other runs start.

#include "hub/hub_name.h"
#include "model/families/families.h"
#include "model/source/base_weights.h"
#include "model/source/description.h"
#include "model/source/resized_embeddings.h"
#include "model/source/text_config.h"

namespace trainyard {
namespace {

constexpr const char* kOriginFile = "origin.json";

/// The inverse of model_named_in(), for a path in the run that has the copy `folder`. Others stay as they are.
std::string name_from(const fs::path& folder, const std::string& name) {
  if (!fs::path(name).is_absolute()) return name;
  const fs::path inside = fs::weakly_canonical(name).lexically_relative(fs::weakly_canonical(folder.parent_path()));
  return inside.empty() || *inside.begin() == ".." ? name : (".." / inside).string();
}

/// The config that goes with the weights of the model's hf export.
Json merged_config(const ModelSource& model) {
  Json config = model.config;
  if (!model.has_tokenizer()) return config;
  if (config.value("model_type", "") == "qwen") config = qwen_as_qwen2(ModelConfig(model.name, config));
  const auto describe = [&](Json& fields) {
    if (model.spec.unties_head()) fields["tie_word_embeddings"] = false;
    fields.erase("quantization_config");
  };
  describe(config);
  describe(text_fields(config, model.spec.decoder()));
  return config;
}

}  // namespace

void ModelSource::keep(const fs::path& folder) const {
  fs::remove_all(folder);
  fs::create_directories(folder);
  // The run's recipe has data.system, which a branch may change or remove.
  ModelSource kept = *this;
  kept.use_system({});
  if (encoder && !parent.empty()) kept.encoder->settings.adapter = name_from(folder, encoder->settings.adapter);
  kept.save(folder);
  if (tables) tables->keep(folder, spec);
  Json origin = {{"source", name},
                 {"weights", parent.empty() ? weights : name_from(folder, weights)},
                 {"template", instead_of_template},
                 {"base_samples", base_samples}};
  if (!adapter.empty()) origin["adapter"] = name_from(folder, adapter);
  if (!parent.empty()) origin["parent"] = parent;
  replace_file(folder / kOriginFile, json_document(origin));
}

ModelSource ModelSource::open_run_copy(const ModelSettings& settings, const fs::path& folder) {
  ModelDescription kept{.settings = settings, .folder = folder, .is_resolved = true};
  const ModelConfig origin = ModelConfig::read(folder / kOriginFile);
  // The copy already contains the tokenizer and template that these settings selected.
  kept.settings.tokenizer = "auto";
  const bool is_pai = settings.chat_template == "pai" || origin.text("template", "") == "pai";
  kept.settings.chat_template = fs::exists(folder / kChatTemplateFile) ? "auto" : is_pai ? "pai" : "none";
  if (!settings.encoder.empty()) kept.settings.encoder = folder;
  ModelSource source = read_source(kept);
  source.is_run_copy = true;
  source.instead_of_template = origin.text("template", source.instead_of_template);
  source.tables = ResizedEmbeddings::of_run_copy(folder);
  source.base_samples = origin.values().value("base_samples", Json());
  source.adapter = model_named_in(folder, origin.text("adapter", source.adapter));
  source.parent = origin.text("parent", "");
  const bool names_export = fs::exists(fs::path(settings.encoder) / kSpeechFile);
  if (source.encoder && source.encoder->name != settings.encoder && !names_export) {
    source.encoder->name = source.encoder->weights = settings.encoder;
  }
  const std::string weights = model_named_in(folder, origin.text("weights", ""));
  // The setting still names the parent, wherever that is now, unless it gives the new place of the base model.
  if (!source.parent.empty() && fs::path(source.name).is_absolute() && !has_weight_files(source.name)) {
    source.name = origin.text("source", "");
    source.weights = weights;
  }
  // For a hub model this is one revision's snapshot, which stays in the cache when the repository is updated.
  if (origin.text("source", "") == source.name && (fs::exists(weights) || HubName::of_snapshot(weights))) {
    source.weights = weights;
  }
  return source;
}

ModelSource ModelSource::open_child(const ModelSettings& settings, const ModelSource& parent, const fs::path& copy,
                                    const ProgressSink& progress) {
  const bool continues = settings.lora && parent.spec.lora;
  ModelDescription from{.settings = settings,
                        .folder = copy,
                        .progress = progress,
                        .is_resolved = true,
                        .config = continues ? parent.config : merged_config(parent)};
  if (settings.chat_template == "auto" && !parent.instead_of_template.empty()) {
    from.settings.chat_template = parent.instead_of_template;
  }
  if (!settings.encoder.empty() && parent.encoder) {
    from.settings.encoder = copy;
    from.settings.audio.adapter = settings.source;
  }
  ModelSource child = read_source(from);
  child.parent = settings.source;
  if (!continues) return child;
  child.adapter = settings.source;
  child.tables = parent.tables;
  // A preset's weights depend on the parent's seed, and a parent's own copy goes with it, so the child keeps either.
  if (!is_preset(parent.weights) && parent.name != parent.parent) {
    child.name = parent.name;
    child.weights = parent.weights;
  }
  return child;
}

}  // namespace trainyard
