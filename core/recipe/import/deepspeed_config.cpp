#include "recipe/import/deepspeed_config.h"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>

#include "base/error.h"
#include "recipe/import/deepspeed_keys.h"
#include "recipe/import/hjson.h"
#include "recipe/settings.h"
#include "recipe/settings_file.h"
#include "recipe/values.h"

namespace trainyard {
namespace {

constexpr double kDefaultLr = 1e-3;

/// A key of the file with its value, which is null if the key is absent.
struct Entry {
  std::string path;
  Json value;

  [[nodiscard]] bool is_absent() const { return value.is_null(); }
  [[nodiscard]] bool is_auto() const { return value == "auto"; }
  [[nodiscard]] bool is_given() const { return !is_absent() && !is_auto(); }
  [[nodiscard]] std::string statement() const { return is_given() ? path + ": " + json_line(value) : ""; }
};

bool contains_auto(const Json& value) {
  return value.is_structured() ? std::ranges::any_of(value, contains_auto) : value == "auto";
}

class Reader {
 public:
  Reader(Json root, const std::filesystem::path& file)
      : is_for_trainer_(contains_auto(root)), keys_(std::move(root), file), config_{.file = file} {}

  DeepSpeedConfig read() && {
    read_batch();
    read_precision();
    copy(take("gradient_clipping"), "train.clip_norm", 1);
    read_optimizer_and_schedule();
    read_zero();
    copy(take("dataloader_drop_last"), "data.drop_last", Json());
    std::ranges::move(keys_.finish(), std::back_inserter(config_.notices));
    return std::move(config_);
  }

 private:
  Entry take(const std::string& path) { return {path, keys_.take(path)}; }

  /// Checks `raw` as a value of `setting`, so that the table's types and ranges apply to the file too.
  [[nodiscard]] Json checked(const Entry& entry, const Setting& setting, const Json& raw) const {
    try {
      return checked_value(setting, raw, {});
    } catch (const SettingError& error) {
      keys_.reject(entry.path, error.problem());
    }
  }

  [[nodiscard]] bool is_on(const Entry& entry) const {
    if (entry.is_given() && !entry.value.is_boolean()) {
      keys_.reject(entry.path, fmt::format("Expected true or false, but found {}.", json_line(entry.value)));
    }
    return entry.value == true;
  }

  /// Sets `key` because of the entry `cause`, which may be absent.
  void set(const Entry& cause, const std::string& key, const Json& value, const std::string& notice = {}) {
    config_.values.push_back({key, checked(cause, find_setting(key), value), cause.statement(), notice});
  }

  /// Copies an entry that is a setting under another name. If it is absent, uses `fallback` unless that is null.
  void copy(const Entry& entry, const std::string& key, const Json& fallback) {
    if (entry.is_given()) set(entry, key, entry.value);
    if (entry.is_absent() && !fallback.is_null()) set(entry, key, fallback);
  }

  [[nodiscard]] DeepSpeedConfig::BatchTerm batch_term(const Entry& entry) const {
    if (!entry.is_given()) return {.is_auto = entry.is_auto()};
    const Setting count{.type = SettingType::kInteger, .range = {.min = 1, .max = 1e9}};
    return {.number = checked(entry, count, entry.value).get<std::int64_t>()};
  }

  void read_batch() {
    const Entry total = take("train_batch_size");
    const Entry micro = take("train_micro_batch_size_per_gpu");
    config_.total = batch_term(total);
    config_.micro = batch_term(micro);
    config_.accumulation = batch_term(take("gradient_accumulation_steps"));
    copy(total, "train.batch_size", Json());
    copy(micro, "train.micro_batch_size", Json());
  }

  void read_precision() {
    const bool has_old_name = keys_.peek("bf16").is_null();
    if (!has_old_name) keys_.ignore("bfloat16", "bf16 is also present");
    const Entry bf16 = take(has_old_name ? "bfloat16.enabled" : "bf16.enabled");
    const Entry fp16 = take("fp16.enabled");
    if (is_on(fp16) && is_on(bf16)) keys_.reject(fp16.path, "bf16 is enabled too. Enable only one.");
    for (const auto& [entry, name] : {std::pair(bf16, "bf16"), std::pair(fp16, "fp16")}) {
      if (is_on(entry)) set(entry, "train.precision", name);
      if (entry.value == false) config_.excluded.push_back({"train.precision", name, entry.statement()});
    }
    // `auto` precision may choose bf16, which is right only if the file leaves bf16 at "auto".
    if (!is_on(fp16) && !is_on(bf16) && !bf16.is_auto()) set({}, "train.precision", "fp32");
    read_loss_scale(is_on(fp16) || (fp16.is_auto() && !is_on(bf16)));
  }

  void read_loss_scale(bool may_apply) {
    const Entry fixed = {"fp16.loss_scale", keys_.peek("fp16.loss_scale")};
    const Setting from_zero{.type = SettingType::kNumber, .range = {.min = 0}};
    const bool is_fixed = may_apply && fixed.is_given() && checked(fixed, from_zero, fixed.value) != 0;
    if (!may_apply) keys_.ignore(fixed.path, "fp16 is off");
    if (!may_apply || is_fixed) {
      for (const std::string name :
           {"initial_scale_power", "loss_scale_window", "hysteresis", "consecutive_hysteresis", "min_loss_scale"}) {
        keys_.ignore("fp16." + name, may_apply ? "the loss scale is fixed" : "fp16 is off");
      }
    }
    if (!may_apply) return;
    set(take(fixed.path), "train.loss_scale.dynamic", !is_fixed);
    if (is_fixed) {
      set(fixed, "train.loss_scale.initial", fixed.value);
    } else {
      read_dynamic_scale();
    }
  }

  void read_dynamic_scale() {
    const Entry power = take("fp16.initial_scale_power");
    const Setting exponent{.type = SettingType::kInteger, .range = {.min = 0, .max = 127}};
    const int bits = power.is_given() ? checked(power, exponent, power.value).get<int>() : 16;
    set(power, "train.loss_scale.initial", std::ldexp(1.0, bits));
    copy(take("fp16.loss_scale_window"), "train.loss_scale.window", 1000);
    copy(take("fp16.hysteresis"), "train.loss_scale.hysteresis", 2);
    copy(take("fp16.consecutive_hysteresis"), "train.loss_scale.consecutive_hysteresis", false);
    copy(take("fp16.min_loss_scale"), "train.loss_scale.min", 1);
  }

  /// Returns the section's `type`, which is required if the section exists.
  Entry type_of(const std::string& section) {
    const bool has_section = !keys_.peek(section).empty();
    Entry type = take(section + ".type");
    if (has_section && !type.value.is_string()) keys_.reject(type.path, "Expected a name.");
    return type;
  }

  void read_optimizer_and_schedule() {
    const Entry optimizer = type_of("optimizer");
    const Entry scheduler = type_of("scheduler");
    if (!optimizer.is_absent()) read_optimizer(optimizer);
    if (!scheduler.is_absent()) {
      read_schedule(scheduler);
    } else if (!optimizer.is_absent() && !is_for_trainer_) {
      // Plain DeepSpeed then uses a constant learning rate. The HF Trainer would add its own schedule, as the recipe
      // does.
      set({}, "schedule.type", "constant");
      set({}, "schedule.warmup_steps", 0);
    }
    copy(take("optimizer.params.lr"), "optimizer.lr", optimizer.is_absent() || has_peak_ ? Json() : Json(kDefaultLr));
  }

  void read_optimizer(const Entry& type) {
    if (!keys_.peek("optimizer.params.max_grad_norm").is_null()) {
      keys_.reject("optimizer.params.max_grad_norm", "DeepSpeed rejects this key too. Use gradient_clipping.");
    }
    // DeepSpeed's optimizer has one parameter group, whereas the HF Trainer's exempts norms and biases from weight
    // decay.
    set(type, "optimizer.decay_all", true);
    const std::string name = lower_case(type.value);
    double default_decay = 0;
    if (name == "sgd") {
      set(type, "optimizer.type", "sgd");
      copy(take("optimizer.params.momentum"), "optimizer.momentum", 0);
    } else if (name == "adam" || name == "adamw") {
      if (name == "adamw") keys_.ignore("optimizer.params.adam_w_mode", "AdamW always uses decoupled weight decay");
      const Entry mode = take("optimizer.params.adam_w_mode");
      const bool is_decoupled = !mode.is_given() || is_on(mode);
      set(mode.is_given() ? mode : type, "optimizer.type", is_decoupled ? "adamw" : "adam");
      copy(take("optimizer.params.betas"), "optimizer.betas", Json::array({0.9, 0.999}));
      copy(take("optimizer.params.eps"), "optimizer.eps", 1e-8);
      // This default is the only difference between PyTorch's AdamW and DeepSpeed's.
      if (is_on(take("optimizer.params.torch_adam")) && is_decoupled) default_decay = 0.01;
    } else {
      keys_.reject(type.path,
                   fmt::format("Trainyard supports Adam, AdamW and SGD, but not {}.", json_line(type.value)));
    }
    copy(take("optimizer.params.weight_decay"), "optimizer.weight_decay", default_decay);
  }

  /// DeepSpeed also accepts a list with one learning rate per parameter group.
  Entry take_lr(const std::string& path) {
    Entry lr = take(path);
    if (!lr.value.is_array() || lr.value.empty()) return lr;
    const Json first = lr.value.front();
    if (std::count(lr.value.begin(), lr.value.end(), first) != std::ssize(lr.value)) {
      keys_.reject(path, "Trainyard uses one learning rate for all parameters.");
    }
    return {path, first};
  }

  void read_schedule(const Entry& type) {
    const std::string params = "scheduler.params.";
    if (type.value == "WarmupCosineLR") {
      set(type, "schedule.type", "warmup_cosine");
      copy(take(params + "warmup_min_ratio"), "schedule.warmup_min_ratio", 0);
      copy(take(params + "cos_min_ratio"), "schedule.final_ratio", 1e-4);
    } else if (type.value == "WarmupLR" || type.value == "WarmupDecayLR") {
      set(type, "schedule.type", type.value == "WarmupLR" ? "warmup" : "warmup_decay");
      copy(take_lr(params + "warmup_min_lr"), "schedule.warmup_min_lr", 0);
      const Entry peak = take_lr(params + "warmup_max_lr");
      // Without warmup_max_lr, WarmupLR rises to the optimizer's learning rate, but WarmupDecayLR has its own default.
      if (peak.is_given() || (peak.is_absent() && type.value == "WarmupDecayLR")) read_peak(peak);
    } else {
      keys_.reject(type.path, fmt::format("Trainyard supports WarmupLR, WarmupDecayLR and WarmupCosineLR, but not {}.",
                                          json_line(type.value)));
    }
    copy(take(params + "warmup_type"), "schedule.warmup_shape", "log");
    const Entry warmup = take(params + "warmup_num_steps");
    copy(warmup, "schedule.warmup_steps", 1000);
    if (warmup.is_given()) set(warmup, "schedule.warmup_ratio", "auto");
    if (type.value == "WarmupLR") {
      keys_.ignore(params + "total_num_steps", "WarmupLR never decays");
      return;
    }
    const Entry total = take(params + "total_num_steps");
    if (total.is_absent())
      keys_.reject(total.path, R"(This schedule requires the key. Use "auto" for the length of the run.)");
    copy(total, "schedule.total_steps", Json());
  }

  /// The schedule's warmup_max_lr overrides the optimizer's learning rate.
  void read_peak(const Entry& peak) {
    has_peak_ = true;
    const Json value = peak.is_given() ? peak.value : Json(kDefaultLr);
    const Json own = keys_.peek("optimizer.params.lr");
    if (own != value && own != "auto") keys_.ignore("optimizer.params.lr", "the scheduler sets the learning rate");
    keys_.take("optimizer.params.lr");
    set(peak, "optimizer.lr", value,
        peak.is_given() ? "" : "There is no warmup_max_lr, so WarmupDecayLR rises to 0.001, as in DeepSpeed.");
  }

  /// Returns the entry, under its current or deprecated name, that says whether to offload to the CPU.
  Entry take_offload(const std::string& section, const std::string& old_switch) {
    const Entry old = take("zero_optimization." + old_switch);
    const Entry device = take("zero_optimization." + section + ".device");
    if (!device.is_given()) return is_on(old) ? old : Entry();
    if (device.value != "cpu" && device.value != "none") {
      keys_.reject(device.path, fmt::format(R"(Trainyard offloads only to host memory. Use "cpu" or "none", not {}.)",
                                            json_line(device.value)));
    }
    return is_on(old) ? old : device;
  }

  void read_zero() {
    const bool is_switch = keys_.peek("zero_optimization").is_boolean();
    const Entry entry = take(is_switch ? "zero_optimization" : "zero_optimization.stage");
    // In this section DeepSpeed treats "auto" as an absent key.
    Json stage = entry.is_given() ? entry.value : Json(0);
    if (is_switch) stage = is_on(entry) ? 1 : 0;
    set(entry, "parallel.zero", stage);
    read_offload(config_.values.back().value);
  }

  void read_offload(int stage) {
    const Entry optimizer = take_offload("offload_optimizer", "cpu_offload");
    const Entry weights = take_offload("offload_param", "cpu_offload_param");
    const auto offloads = [&](const Entry& entry, bool can_offload, const char* stages) {
      const bool requested = entry.is_given() && entry.value != "none";
      if (requested && !can_offload)
        note(fmt::format("{} has no effect here, since it applies under ZeRO {}.", entry.path, stages));
      return requested && can_offload;
    };
    const bool offloads_optimizer = offloads(optimizer, stage != 0, "1 to 3");
    const bool offloads_weights = offloads(weights, stage == 3, "3");
    if (offloads_optimizer || offloads_weights) {
      const bool offloads_extra = stage == 3 && offloads_optimizer != offloads_weights;
      set(offloads_optimizer ? optimizer : weights, "parallel.placement", "cpu",
          offloads_extra ? "Under ZeRO 3 the weights and the optimizer state are offloaded together." : "");
    } else {
      set(optimizer.value == "none" ? optimizer : Entry(), "parallel.placement", "device");
    }
  }

  void note(const std::string& text) { config_.notices.push_back(config_.file.filename().string() + ": " + text); }

  bool is_for_trainer_;  ///< Only Hugging Face's Trainer and Accelerate read "auto".
  DeepSpeedKeys keys_;
  DeepSpeedConfig config_;
  bool has_peak_ = false;
};

}  // namespace

DeepSpeedConfig parse_deepspeed_config(std::string_view text, const std::filesystem::path& file) {
  return Reader(parse_hjson(text, file), file).read();
}

DeepSpeedConfig read_deepspeed_config(const std::filesystem::path& file) {
  return parse_deepspeed_config(read_settings_file(file), file);
}

}  // namespace trainyard
