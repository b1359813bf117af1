#include "recipe/import/mooer_config.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <array>

#include "base/error.h"
#include "base/files.h"
#include "recipe/import/python_fields.h"
#include "recipe/values.h"

namespace trainyard {
namespace {

/// Tracks the fields that it reads, so that the unused ones can be reported.
class Translator {
 public:
  Translator(PythonFields python, fs::path file, std::set<std::string> explicit_keys)
      : python_(std::move(python)), file_(std::move(file)), explicit_keys_(std::move(explicit_keys)) {}

  MooerConfig translate() {
    if (!python_.fields.contains("ModelConfig.llm_path")) {
      throw FileError(file_, "This is not a MooER training config: it has no class ModelConfig with an llm_path.");
    }
    check_update();
    require("ModelConfig.is_inference", {false}, "Import the training config instead.");
    set("task", "speech");
    read_model();
    read_training(read_lora());
    read_data();
    report_unused_fields();
    return config_;
  }

 private:
  [[noreturn]] void reject(const std::string& name, const std::string& problem) const {
    const auto field = python_.fields.find(name);
    if (field == python_.fields.end()) throw FileError(file_, fmt::format("{} {}", name, problem));
    throw FileError(file_, field->second.line, fmt::format("{} {}", name, problem));
  }

  void note(const std::string& text) {
    config_.notices.push_back(fmt::format("{}: {}", file_.filename().string(), text));
  }

  /// Returns the field's value, or MooER's default if the field is absent. The default also gives the expected type.
  Json take(const std::string& name, const Json& default_value) {
    const auto field = python_.fields.find(name);
    if (field == python_.fields.end()) return default_value;
    taken_.insert(name);
    const std::optional<Json>& known = field->second.value;
    if (!known)
      reject(name, "is not a plain literal, and Trainyard does not execute Python. Replace it with its value.");
    if (known->is_null() && default_value.is_string()) return "";
    if (known->is_number() ? !default_value.is_number() : known->type() != default_value.type()) {
      reject(name, fmt::format("is {}. Expected a value like {}.", json_line(*known), json_line(default_value)));
    }
    return *known;
  }

  Json require(const std::string& name, const std::vector<Json>& allowed, const std::string& advice) {
    Json value = take(name, allowed.front());
    if (std::ranges::find(allowed, value) == allowed.end()) {
      reject(name, fmt::format("is {}, which Trainyard does not support. {}", json_line(value), advice));
    }
    return value;
  }

  void set(const std::string& key, const Json& value) {
    if (explicit_keys_.contains(key) || (value.is_string() && value.get<std::string>().empty())) return;
    config_.overrides.push_back(key + "=" + (value.is_array() ? value_to_yaml(value) : scalar_text(value)));
  }

  /// Copies a field to a setting and returns its value. If the user set the key, returns the default instead.
  Json copy(const std::string& name, const std::string& key, const Json& default_value) {
    taken_.insert(name);
    if (explicit_keys_.contains(key)) return default_value;
    Json value = take(name, default_value);
    set(key, value);
    return value;
  }

  /// MooER's configs use paths from its authors' machine, so a missing file is looked for next to the config.
  void copy_path(const std::string& name, const std::string& key) {
    taken_.insert(name);
    if (explicit_keys_.contains(key)) return;
    fs::path path = take(name, "").get<std::string>();
    const fs::path beside = file_.parent_path() / path.filename();
    std::error_code ignored;
    if (!fs::exists(path, ignored) && fs::is_regular_file(beside, ignored)) {
      note(fmt::format("{} does not exist, so {} is used instead.", path.string(), beside.string()));
      path = beside;
    }
    set(key, path.string());
  }

  void check_update() const {
    constexpr std::array<std::string_view, 7> kStandardUpdates = {
        "train_config.is_inference=model_config.is_inference",
        "data_config.is_inference=model_config.is_inference",
        "data_config.num_epochs=train_config.num_epochs",
        "data_config.adapter_downsample_rate=model_config.adapter_downsample_rate",
        "data_config.cmvn_path=model_config.cmvn_path",
        "data_config.encoder_name=model_config.encoder_name",
        "data_config.normalize=model_config.normalize"};
    for (const auto& [statement, line] : python_.later_assignments) {
      if (std::ranges::find(kStandardUpdates, statement) != kStandardUpdates.end()) continue;
      throw FileError(file_, line,
                      "This statement may change a field, and Trainyard does not execute Python. Set the value in its "
                      "class instead.");
    }
  }

  void read_model() {
    const Json encoder = require("ModelConfig.encoder_name", {"paraformer", "whisper"},
                                 "Use paraformer or whisper. HuBERT and w2v-BERT are not implemented.");
    require("ModelConfig.adapter", {"linear"}, "Use linear.");
    require("ModelConfig.llm_type", {"decoder_only"}, "Use decoder_only.");
    copy("ModelConfig.llm_path", "model.source", "");
    const std::string path = copy("ModelConfig.encoder_path", "model.encoder", "");
    if (encoder == "paraformer") {
      copy_path("ModelConfig.cmvn_path", "model.audio.cmvn");
    } else if (!explicit_keys_.contains("model.encoder") &&
               (path.ends_with(".pt") || path.find('/') == std::string::npos)) {
      note("Whisper must be in Hugging Face format. Set model.encoder to a name like openai/whisper-large-v3.");
    }
    copy("ModelConfig.adapter_downsample_rate", "model.audio.stack", 2);
    copy("ModelConfig.adapter_path", "model.audio.adapter", "");
    // MooER's dataset reads the template and the prompt from DataConfig, and `update` does not copy them from
    // ModelConfig.
    if (!explicit_keys_.contains("model.template"))
      require("DataConfig.prompt_template_key", {"qwen"}, "Add model.template=NAME.");
    set("model.template", "chatml");
    if (!explicit_keys_.contains("model.audio.prompt")) {
      set("model.audio.prompt", require("DataConfig.prompt_key", {"asr", "ast"}, "Add model.audio.prompt=TEXT."));
    }
  }

  /// Returns whether any part of the LLM is trained.
  bool read_lora() {
    const bool is_frozen = take("TrainConfig.freeze_llm", true);
    const bool uses_peft = take("TrainConfig.use_peft", true);
    if (!copy("ModelConfig.lora_dir", "model.lora.adapter", "").get<std::string>().empty()) {
      note("As in MooER, the LoRA in lora_dir is not trained further. Remove llm from model.audio.freeze to train it.");
      return false;
    }
    if (!uses_peft) return !is_frozen;
    require("PeftConfig.peft_method", {"lora"}, "Use lora.");
    require("PeftConfig.bias", {"none"}, "Use none.");
    copy("PeftConfig.r", "model.lora.rank", 64);
    copy("PeftConfig.lora_alpha", "model.lora.alpha", 16);
    copy("PeftConfig.lora_dropout", "model.lora.dropout", 0.05);
    copy("PeftConfig.target_modules", "model.lora.targets",
         Json::array({"q_proj", "k_proj", "v_proj", "o_proj", "up_proj", "gate_proj", "down_proj"}));
    return true;
  }

  void read_training(bool trains_llm) {
    Json frozen = Json::array();
    if (take("TrainConfig.freeze_encoder", true) == true) frozen.push_back("encoder");
    if (take("TrainConfig.freeze_projector", false) == true) frozen.push_back("adapter");
    if (!trains_llm) frozen.push_back("llm");
    set("model.audio.freeze", frozen);
    copy("TrainConfig.output_dir", "output", "");
    copy("TrainConfig.seed", "train.seed", 42);
    copy("TrainConfig.batch_size_training", "train.micro_batch_size", 8);
    copy("TrainConfig.save_interval", "checkpoint.every_steps", 20000);
    if (copy("TrainConfig.num_epochs", "train.epochs", 1) != 1) {
      note("MooER also repeats the shards num_epochs times within each epoch. Here an epoch uses each utterance once.");
    }
    const bool model_recomputes = take("ModelConfig.gradient_checkpoint", false);
    set("train.recompute", take("TrainConfig.gradient_checkpoint", false) == true || model_recomputes);
    if (take("TrainConfig.enable_deepspeed", true) == true) {
      copy_path("TrainConfig.deepspeed_config", "deepspeed");
      return;
    }
    const bool uses_bf16 = take("TrainConfig.use_bf16", true);
    const char* otherwise = uses_bf16 ? "bf16" : "fp32";
    set("train.precision", take("TrainConfig.use_fp16", false) == true ? "fp16" : otherwise);
    note("Without DeepSpeed the config names no optimizer or schedule, so Trainyard's defaults apply.");
  }

  void read_data() {
    constexpr double kFramesPerSecond = 100;
    constexpr int kShuffleBlock = 20000;
    require("DataConfig.train_data_type", {"shard"}, "Use shard.");
    require("DataConfig.replace_text_path", {""},
            "Pack those transcripts with `trainyard shard`, and leave this empty.");
    copy("DataConfig.train_data_path", "data.train", "");
    copy("DataConfig.val_data_path", "data.validation", "");
    set("data.min_seconds", take("DataConfig.min_length", 20).get<double>() / kFramesPerSecond);
    set("data.max_seconds", take("DataConfig.max_length", 2000).get<double>() / kFramesPerSecond);
    set("data.shuffle_window", kShuffleBlock);
  }

  void report_unused_fields() {
    std::map<std::string, std::vector<std::string>> by_class;
    for (const auto& [name, field] : python_.fields) {
      if (!taken_.contains(name)) by_class[name.substr(0, name.find('.'))].push_back(name.substr(name.find('.') + 1));
    }
    for (const auto& [owner, names] : by_class) {
      note(fmt::format("These fields of {} have no effect here: {}.", owner, fmt::join(names, ", ")));
    }
  }

  PythonFields python_;
  fs::path file_;
  std::set<std::string> explicit_keys_;
  std::set<std::string> taken_;
  MooerConfig config_;
};

}  // namespace

MooerConfig MooerConfig::parse(std::string_view text, const fs::path& file,
                               const std::set<std::string>& explicit_keys) {
  return Translator(PythonFields::parse(text, file), file, explicit_keys).translate();
}

}  // namespace trainyard
