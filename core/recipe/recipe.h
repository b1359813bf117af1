#pragma once

#include <array>
#include <cstdint>
#include <filesystem>
#include <map>
#include <optional>
#include <string>
#include <vector>

// A recipe as plain values. Each member is a row of the table in recipe/settings.h, which holds its key, range and
// help. Paths are absolute once read. An empty optional is `auto` unless noted.

namespace trainyard {

enum class Task : std::uint8_t { kSft, kPretrain, kImage, kSpeech };
enum class BadRowPolicy : std::uint8_t { kError, kSkip };
enum class LongRowPolicy : std::uint8_t { kCut, kDrop };
enum class Precision : std::uint8_t { kAuto, kFp32, kBf16, kFp16 };
enum class Quantization : std::uint8_t { kNone, kNf4 };
enum class OptimizerType : std::uint8_t { kAdamW, kAdam, kSgd };
enum class MomentType : std::uint8_t { kFp32, kBf16 };
enum class ScheduleType : std::uint8_t {
  kConstant,
  kLinear,
  kCosine,
  kPiecewise,
  // DeepSpeed's.
  kWarmup,
  kWarmupDecay,
  kWarmupCosine,
};
enum class WarmupShape : std::uint8_t { kLog, kLinear };
enum class DeviceType : std::uint8_t { kAuto, kCpu, kCuda };
enum class Placement : std::uint8_t { kDevice, kCpu, kAuto, kConst };
enum class Backend : std::uint8_t { kAuto, kNccl, kGloo };

struct LoraSettings {
  std::int64_t rank = 16;
  double alpha = 32;
  double dropout = 0;
  std::vector<std::string> targets = {"all-linear"};
  bool rslora = false;
  std::vector<std::string> train_modules;  ///< Trained in full beside the adapters.
  std::string adapter;                     ///< A PEFT adapter to start from: a hub name or an absolute folder.
};

/// How a speech model's encoder and language model are joined.
struct AudioSettings {
  std::string prompt = "asr";  ///< Or ast, or the user's own words.
  std::int64_t stack = 2;
  std::int64_t adapter_width = 2048;
  std::filesystem::path adapter;  ///< Weights to start from.
  std::filesystem::path cmvn;
  bool real_length = false;
  bool normalize = false;
  std::vector<std::string> freeze = {"encoder"};  ///< Any of encoder, adapter and llm.
};

struct ModelSettings {
  std::string source;                  ///< A hub name, an absolute folder, or preset:NAME.
  std::string tokenizer = "auto";      ///< Or a hub name or an absolute folder.
  std::string chat_template = "auto";  ///< Key `template`. Or none, a built-in's name, or an absolute .jinja file.
  std::optional<double> dropout;       ///< auto: the model's own.
  std::optional<LoraSettings> lora;    ///< Empty: every weight trains.
  Quantization quantize = Quantization::kNone;
  std::string encoder;  ///< A hub name, an absolute folder or file, or preset:NAME. Empty: the model hears nothing.
  AudioSettings audio;
};

struct DataSettings {
  std::vector<std::filesystem::path> train;  ///< Files, folders or globs.
  std::vector<double> weights;               ///< One for each entry of `train`. Empty: every row once an epoch.
  std::vector<std::filesystem::path> validation;
  double validation_fraction = 0;
  std::string encoding = "auto";
  std::string delimiter = "auto";
  std::map<std::string, std::string> columns;  ///< From a role (prompt, response, ...) to a field of the rows.
  std::int64_t max_length = 1024;
  bool shuffle = true;
  bool drop_last = false;
  BadRowPolicy on_bad_row = BadRowPolicy::kError;
  LongRowPolicy on_long_row = LongRowPolicy::kCut;
  std::vector<std::string> skip_steps;  ///< See step_ranges.h.
  double min_seconds = 0.2;
  double max_seconds = 20;
  std::int64_t shuffle_window = 2000;
  double max_bad_share = 0.05;
};

/// Has an effect under fp16 only.
struct LossScaleSettings {
  bool dynamic = true;
  double initial = 65536;
  std::int64_t window = 1000;
  std::int64_t hysteresis = 2;
  bool consecutive_hysteresis = false;
  double min = 1;
};

struct EarlyStoppingSettings {
  std::int64_t patience = 0;
  double min_delta = 0;
};

struct TrainSettings {
  std::int64_t epochs = 3;
  std::int64_t max_steps = 0;
  std::int64_t batch_size = 32;
  std::optional<std::int64_t> micro_batch_size;
  std::optional<std::int64_t> micro_batch_tokens;
  Precision precision = Precision::kAuto;
  LossScaleSettings loss_scale;
  double clip_norm = 1;
  bool recompute = false;
  std::int64_t recompute_layers = 0;  ///< Of each stage, where `recompute` is off.
  std::int64_t validate_every = 0;
  EarlyStoppingSettings early_stopping;
  std::int64_t seed = 42;
  bool deterministic = false;
  std::int64_t max_restarts = 3;
};

struct OptimizerSettings {
  OptimizerType type = OptimizerType::kAdamW;
  double lr = 2e-4;  ///< Read as 2e-5 when a recipe without LoRA leaves it out.
  std::array<double, 2> betas = {0.9, 0.999};
  double eps = 1e-8;
  double momentum = 0;
  double weight_decay = 0;
  bool decay_all = false;  ///< Biases and norms too.
  MomentType moments = MomentType::kFp32;
};

struct ScheduleSettings {
  ScheduleType type = ScheduleType::kCosine;
  std::int64_t warmup_steps = 20;
  std::optional<double> warmup_ratio;  ///< Of the run's steps, in place of `warmup_steps`.
  WarmupShape warmup_shape = WarmupShape::kLog;
  double warmup_min_lr = 0;
  double warmup_min_ratio = 0;
  double final_ratio = 1e-4;
  std::optional<std::int64_t> total_steps;
  std::vector<std::int64_t> boundaries;
  std::vector<double> values;
};

struct ParallelSettings {
  DeviceType device = DeviceType::kAuto;
  std::vector<std::int64_t> devices;  ///< Card numbers. Empty: all.
  std::optional<std::int64_t> ranks;
  std::optional<std::int64_t> zero;
  Placement placement = Placement::kDevice;
  std::optional<std::int64_t> device_budget;
  std::optional<std::int64_t> chunk_size;
  std::int64_t pipeline = 1;
  std::vector<std::int64_t> stage_blocks;  ///< Empty: balanced by cost.
  Backend backend = Backend::kAuto;
  double heartbeat_timeout = 30;
};

struct CheckpointSettings {
  std::int64_t every_steps = 200;
  std::int64_t keep = 3;
  bool keep_epoch_ends = true;
  bool background = true;
};

/// Prompts that the model answers before the first step, at each validation and after the last step.
struct GenerateSettings {
  std::vector<std::string> prompts;
  std::int64_t max_new_tokens = 64;
  std::int64_t clips = 64;  ///< Of the validation data, transcribed at each validation.
};

struct Recipe {
  Task task = Task::kSft;
  std::filesystem::path output;
  ModelSettings model;
  DataSettings data;
  TrainSettings train;
  OptimizerSettings optimizer;
  ScheduleSettings schedule;
  ParallelSettings parallel;
  CheckpointSettings checkpoint;
  GenerateSettings generate;
  std::filesystem::path deepspeed;
};

}  // namespace trainyard
