#include "recipe/import/deepspeed_keys.h"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <sstream>

#include "base/error.h"
#include "base/format.h"
#include "recipe/keys.h"

namespace trainyard {
namespace {

/// Keys that change speed, memory or logging, and never the result.
struct IgnoredKeys {
  const char* section;
  const char* names;
  const char* reason;
};

constexpr const char* kTuning = "Trainyard plans its own buffers, transfers and kernels";
constexpr const char* kFp32 = "gradients are always summed and reduced in fp32";
constexpr const char* kLogging = "every step is logged to the run's metrics.jsonl and tensorboard folder";
constexpr const char* kSaving = "there is one checkpoint format for all parallel layouts";

constexpr std::array kIgnoredKeys = {
    IgnoredKeys{"",
                "aio autotuning compile disable_allgather disable_python_gc graph_harvesting hybrid_engine "
                "sparse_gradients use_data_before_expert_parallelism vocabulary_size zero_allow_untested_optimizer "
                "zero_force_ds_cpu_optimizer",
                kTuning},
    IgnoredKeys{"",
                "communication_data_type data_types.grad_accum_dtype gradient_predivide_factor prescale_gradients "
                "seq_parallel_communication_data_type fp32_allreduce",
                kFp32},
    IgnoredKeys{"",
                "comet comms_logger csv_monitor dump_state flops_profiler log_level memory_breakdown steps_per_print "
                "tensorboard timers wall_clock_breakdown wandb",
                kLogging},
    IgnoredKeys{"", "checkpoint nebula", kSaving},
    IgnoredKeys{"", "activation_checkpointing", "only train.recompute controls gradient checkpointing"},
    IgnoredKeys{"", "pipeline", "only parallel.pipeline controls pipeline parallelism"},
    IgnoredKeys{"", "fp16.auto_cast bf16.immediate_grad_update optimizer.legacy_fusion", kTuning},
    IgnoredKeys{"bf16.", "check_grad_overflow", "every step is checked for non-finite gradients"},
    IgnoredKeys{"optimizer.params.", "capturable foreach fused set_grad_none", kTuning},
    IgnoredKeys{
        "zero_optimization.",
        "allgather_bucket_size allgather_partitions allgather_sequential contiguous_gradients "
        "cpu_offload_use_pin_memory enable_sanity_checks ignore_unused_parameters leaf_module legacy_stage1 "
        "log_trace_cache_warnings max_live_parameters max_reuse_distance memory_efficient_linear "
        "mics_hierarchical_params_gather mics_shard_size model_persistence_threshold module_granularity_threshold "
        "overlap_comm override_module_apply param_persistence_threshold prefetch_bucket_size reduce_bucket_size "
        "reduce_scatter round_robin_gradients stage3_allgather_sequential stage3_max_live_parameters "
        "stage3_max_reuse_distance stage3_model_persistence_threshold stage3_module_granularity_threshold "
        "stage3_param_persistence_threshold stage3_prefetch_bucket_size stage3_use_all_reduce_for_fetch_params "
        "sub_group_size use_all_reduce_for_fetch_params use_multi_rank_bucket_allreduce zero_hpz_partition_size",
        kTuning},
    IgnoredKeys{
        "zero_optimization.",
        "elastic_checkpoint gather_16bit_weights_on_model_save load_from_fp32_weights pipeline_loading_checkpoint "
        "stage3_gather_16bit_weights_on_model_save stage3_gather_fp16_weights_on_model_save",
        kSaving},
    IgnoredKeys{"zero_optimization.offload_optimizer.",
                "buffer_count cpuadam_cores_perc fast_init nvme_path pin_memory pipeline_read pipeline_write ratio "
                "super_offload",
                kTuning},
    IgnoredKeys{"zero_optimization.offload_param.", "buffer_count buffer_size max_in_cpu nvme_path pin_memory",
                kTuning},
};

/// Keys that enable a training feature that Trainyard lacks. They are accepted only with the value that disables it.
struct UnsupportedKeys {
  const char* paths;
  const char* off;  ///< The disabling value, as JSON. For a section, its `enabled` is compared.
  const char* feature;
};

constexpr std::array kUnsupportedKeys = {
    UnsupportedKeys{"amp torch_autocast", "false", "autocast. Use bf16 or fp16"},
    UnsupportedKeys{"curriculum_learning data_efficiency", "false", "curriculum learning"},
    UnsupportedKeys{"progressive_layer_drop", "false", "progressive layer dropping"},
    UnsupportedKeys{"elasticity", "false", "elastic batch sizes"},
    UnsupportedKeys{"eigenvalue quantize_training zero_optimization.zero_quantized_gradients "
                    "zero_optimization.zero_quantized_nontrainable_weights zero_optimization.zero_quantized_weights",
                    "false", "quantized training"},
    UnsupportedKeys{"compression_training weight_quantization zero_optimization.zeropp_loco_param", "{}",
                    "compression"},
    UnsupportedKeys{"sparse_attention", "{}", "sparse attention"},
    UnsupportedKeys{"tensor_parallel", "{}", "tensor parallelism"},
    UnsupportedKeys{"expert_parallel", "{}", "expert parallelism"},
    UnsupportedKeys{"sequence_parallel_size", "1", "sequence parallelism"},
    UnsupportedKeys{"zero_optimization.zenflow", "null", "ZenFlow's delayed updates"},
    UnsupportedKeys{"gradient_allreduce_op", R"("mean")", "gradients that are not averaged over the ranks"},
    UnsupportedKeys{"fp16.fp16_master_weights_and_grads bf16.bf16_master_weights_and_grads bf16.bf16_optimizer_states",
                    "false", "16-bit master weights or moments"},
    UnsupportedKeys{"optimizer.params.fp32_optimizer_states", "true", "16-bit master weights or moments"},
    UnsupportedKeys{"optimizer.params.bias_correction", "true", "Adam without bias correction"},
    UnsupportedKeys{"optimizer.params.amsgrad", "false", "AMSGrad"},
    UnsupportedKeys{"optimizer.params.nesterov", "false", "Nesterov momentum"},
    UnsupportedKeys{"optimizer.params.dampening", "0", "dampened momentum"},
    UnsupportedKeys{"optimizer.params.maximize", "false", "maximizing the loss"},
    UnsupportedKeys{"scheduler.params.last_batch_iteration", "-1", "starting in mid-schedule. Resume a run instead"},
};

/// Inner sections come before the sections that contain them.
constexpr std::array kSections = {"zero_optimization.offload_optimizer.",
                                  "zero_optimization.offload_param.",
                                  "zero_optimization.",
                                  "optimizer.params.",
                                  "optimizer.",
                                  "scheduler.params.",
                                  "scheduler.",
                                  "data_types.",
                                  "fp16.",
                                  "bf16.",
                                  "bfloat16.",
                                  ""};

std::vector<std::string> words_of(const char* text) {
  std::istringstream stream(text);
  return {std::istream_iterator<std::string>(stream), {}};
}

bool is_off(const Json& value, const Json& off) {
  return value.is_null() || (value.is_object() && off.is_boolean() ? value.value("enabled", off) : value) == off;
}

}  // namespace

Json* DeepSpeedKeys::section_of(const std::string& path) {
  Json* section = &root_;
  for (std::size_t start = 0, dot = path.find('.'); dot != std::string::npos; dot = path.find('.', start)) {
    const auto found = section->find(path.substr(start, dot - start));
    if (found == section->end() || found->is_null()) return nullptr;
    if (!found->is_object()) {
      reject(path.substr(0, dot), fmt::format("Expected an object in braces, but found {}.", json_line(*found)));
    }
    section = &*found;
    start = dot + 1;
  }
  return section;
}

Json DeepSpeedKeys::peek(const std::string& path) {
  const Json* section = section_of(path);
  return section == nullptr ? Json() : section->value(last_part(path), Json());
}

Json DeepSpeedKeys::take(const std::string& path) {
  known_.push_back(path);
  Json value = peek(path);
  if (Json* section = section_of(path)) section->erase(last_part(path));
  return value;
}

void DeepSpeedKeys::ignore(const std::string& path, const std::string& reason) {
  if (!take(path).is_null()) ignored_[reason].push_back(path);
}

void DeepSpeedKeys::reject(const std::string& path, const std::string& problem) const {
  throw FileError(file_, fmt::format("{}: {}", path, problem));
}

void DeepSpeedKeys::check_unknown_keys(const std::string& section) {
  const Json* rest = section_of(section);
  if (rest == nullptr) return;
  std::vector<std::string> siblings;
  for (const std::string& path : known_) {
    if (path == section + last_part(path)) siblings.push_back(last_part(path));
  }
  // DeepSpeed rejects unknown keys in these sections, and ignores them elsewhere.
  const bool is_strict = section.starts_with("zero_optimization.") || section.ends_with(".params.");
  for (const auto& [name, value] : rest->items()) {
    constexpr std::size_t kMaxNameLength = 100;
    const auto nearest = name.size() > kMaxNameLength ? std::nullopt : closest_match(name, siblings);
    if (is_strict) {
      reject(section + name, "There is no such key here." + (nearest ? " Did you mean " + *nearest + "?" : ""));
    }
    ignored_["DeepSpeed has no such key"].push_back(section + name + (nearest ? " (" + *nearest + "?)" : ""));
  }
}

std::vector<std::string> DeepSpeedKeys::finish() {
  for (const UnsupportedKeys& keys : kUnsupportedKeys) {
    for (const std::string& path : words_of(keys.paths)) {
      if (is_off(take(path), Json::parse(keys.off))) continue;
      reject(path, fmt::format("Trainyard does not support {}.", keys.feature));
    }
  }
  for (const IgnoredKeys& keys : kIgnoredKeys) {
    for (const std::string& name : words_of(keys.names)) ignore(keys.section + name, keys.reason);
  }
  for (const std::string section : kSections) {
    check_unknown_keys(section);
    if (!section.empty()) take(section.substr(0, section.size() - 1));
  }

  std::vector<std::string> notices;
  notices.reserve(ignored_.size());
  for (const auto& [reason, paths] : ignored_) {
    notices.push_back(fmt::format("{}: {} {} no effect here, since {}.", file_.filename().string(),
                                  fmt::join(paths, ", "), paths.size() == 1 ? "has" : "have", reason));
  }
  return notices;
}

}  // namespace trainyard
