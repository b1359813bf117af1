#include "launch/prepare/inherited_settings.h"

#include <fmt/format.h>

#include <algorithm>

#include "base/error.h"
#include "model/source/peft_adapter.h"
#include "recipe/settings.h"

namespace trainyard {
namespace {

/// Takes the parent's value of a setting that its weights depend on.
void adopt(const char* key, Recipe& child, const Recipe& parent) {
  const Setting& setting = find_setting(key);
  Recipe defaults;
  defaults.model.lora.emplace();
  const Json value = setting.read(child);
  const Json needed = setting.read(parent);
  // A scalar iterates as itself, and the order of a list does not matter.
  if (value != setting.read(defaults) && !std::ranges::is_permutation(value, needed)) {
    throw SettingError(key, fmt::format("The run {} has {}, not {}, and its weights depend on that. Leave this setting "
                                        "out.",
                                        parent.output.string(), get_setting(parent, key), get_setting(child, key)));
  }
  setting.write(child, needed);
}

void inherit_lora(Recipe& child, const Recipe& parent, std::vector<std::string>& notices) {
  LoraSettings& lora = *child.model.lora;
  if (!lora.adapter.empty() && (!parent.model.lora || lora.adapter != parent.model.lora->adapter)) {
    throw SettingError("model.lora.adapter",
                       "The run that model.source names supplies the starting weights. Leave this setting out, or "
                       "export that run with --format hf and name the export as model.source.");
  }
  if (!parent.model.lora) return;
  adopt_resolved_lora(lora, *parent.model.lora);
  for (const char* key : {"model.lora.rank", "model.lora.alpha", "model.lora.rslora", "model.lora.dora",
                          "model.lora.targets", "model.lora.train_modules"}) {
    adopt(key, child, parent);
  }
  if (child.model.quantize == parent.model.quantize) return;
  if (child.model.quantize == Quantization::kNone) {
    child.model.quantize = parent.model.quantize;
    notices.emplace_back("model.quantize is nf4, since the adapter was trained on those weights.");
  } else {
    notices.emplace_back("The adapter was trained on unquantized weights, so on nf4 it starts slightly differently.");
  }
}

void inherit_audio(Recipe& child, const Recipe& parent) {
  for (const char* key : {"model.encoder", "model.audio.stack", "model.audio.adapter_width", "model.audio.real_length",
                          "model.audio.normalize", "model.audio.adapter"}) {
    adopt(key, child, parent);
  }
  AudioSettings& audio = child.model.audio;
  audio.adapter.clear();  // The checkpoint has taken its place.
  if (audio.prompt == AudioSettings().prompt) audio.prompt = parent.model.audio.prompt;
}

}  // namespace

std::vector<std::string> inherit_settings(Recipe& child, const Recipe& parent) {
  std::vector<std::string> notices;
  ModelSettings& model = child.model;
  if (model.lora) inherit_lora(child, parent, notices);
  if (!model.encoder.empty() && !parent.model.encoder.empty()) inherit_audio(child, parent);
  model.template_kwargs.insert(parent.model.template_kwargs.begin(), parent.model.template_kwargs.end());
  if (model.template_date == "auto") model.template_date = parent.model.template_date;
  if (child.data.system.empty() && has_chat_rows(child.task) && has_chat_rows(parent.task)) {
    child.data.system = parent.data.system;
  }
  return notices;
}

}  // namespace trainyard
