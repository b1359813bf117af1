#pragma once

#include <cstdint>
#include <filesystem>
#include <map>
#include <optional>
#include <string>
#include <vector>

// The `model` section of a recipe.

namespace trainyard {

enum class Quantization : std::uint8_t { kNone, kNf4 };

struct LoraSettings {
  std::int64_t rank = 16;
  double alpha = 32;
  double dropout = 0;
  std::vector<std::string> targets = {"all-linear"};
  bool rslora = false;
  bool dora = false;
  std::vector<std::string> train_modules;  ///< peft's modules_to_save.
  std::string adapter;                     ///< A PEFT adapter to start from: a hub name or an absolute folder.
};

/// The audio adapter (projector) between a speech model's encoder and its LLM.
struct AudioSettings {
  std::string prompt = "asr";  ///< asr, ast or a custom prompt.
  std::int64_t stack = 2;
  std::int64_t adapter_width = 2048;
  std::filesystem::path adapter;  ///< Weights to start from.
  std::filesystem::path cmvn;
  bool real_length = false;
  bool normalize = false;
  std::vector<std::string> freeze = {"encoder"};  ///< Any of encoder, adapter and llm.
};

struct ModelSettings {
  std::string source;                  ///< A hub name, an absolute folder, a run, or preset:NAME.
  std::string from = "auto";           ///< The checkpoint, if `source` is a run.
  std::string tokenizer = "auto";      ///< Or a hub name or an absolute folder.
  std::string chat_template = "auto";  ///< Key `template`. Or none, a built-in's name, or an absolute .jinja file.
  std::map<std::string, std::string> template_kwargs;  ///< Each value is JSON or a plain string.
  std::string template_date = "auto";                  ///< Or YYYY-MM-DD.
  std::optional<double> dropout;                       ///< auto: from the model's config.
  std::optional<double> balance_loss;                  ///< auto: from the model's config.
  std::optional<LoraSettings> lora;                    ///< Empty: full fine-tuning.
  Quantization quantize = Quantization::kNone;
  std::string encoder;  ///< A hub name, an absolute folder or file, or preset:NAME. Empty without speech.
  AudioSettings audio;
};

}  // namespace trainyard
