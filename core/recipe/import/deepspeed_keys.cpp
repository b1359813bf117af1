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
struct IdleKeys {
  const char* section;
  const char* names;
  const char* reason;
};

constexpr const char* kTuning = "Trainyard plans its own buffers, transfers and kernels";
constexpr const char* kFp32 = "gradients are always summed and reduced in fp32";
constexpr const char* kLogging = "every step goes to the run's metrics.jsonl and tensorboard folder";
constexpr const char* kSaving = "checkpoints have one format, which any layout reads";

constexpr std::array kIdleKeys = {
    IdleKeys{"",
             "aio autotuning compile disable_allgather disable_python_gc graph_harvesting hybrid_engine "
             "sparse_gradients use_data_before_expert_parallelism vocabulary_size zero_allow_untested_optimizer "
             "zero_force_ds_cpu_optimizer",
             kTuning},
    IdleKeys{"",
             "communication_data_type data_types.grad_accum_dtype gradient_predivide_factor prescale_gradients "
             "seq_parallel_communication_data_type fp32_allreduce",
             kFp32},
    IdleKeys{"",
             "comet comms_logger csv_monitor dump_state flops_profiler log_level memory_breakdown steps_per_print "
             "tensorboard timers wall_clock_breakdown wandb",
             kLogging},
    IdleKeys{"", "checkpoint nebula", kSaving},
    IdleKeys{"", "activation_checkpointing", "train.recompute alone decides on recomputation"},
    IdleKeys{"", "pipeline", "parallel.pipeline alone decides on a pipeline"},
    IdleKeys{"", "fp16.auto_cast bf16.immediate_grad_update optimizer.legacy_fusion", kTuning},
    IdleKeys{"bf16.", "check_grad_overflow", "every step is checked for a gradient that is not finite"},
    IdleKeys{"optimizer.params.", "capturable foreach fused set_grad_none", kTuning},
    IdleKeys{"zero_optimization.",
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
    IdleKeys{"zero_optimization.",
             "elastic_checkpoint gather_16bit_weights_on_model_save load_from_fp32_weights pipeline_loading_checkpoint "
             "stage3_gather_16bit_weights_on_model_save stage3_gather_fp16_weights_on_model_save",
             kSaving},
    IdleKeys{"zero_optimization.offload_optimizer.",
             "buffer_count cpuadam_cores_perc fast_init nvme_path pin_memory pipeline_read pipeline_write ratio "
             "super_offload",
             kTuning},
    IdleKeys{"zero_optimization.offload_param.", "buffer_count buffer_size max_in_cpu nvme_path pin_memory", kTuning},
};

/// Keys that change the training in a way that Trainyard lacks, unless they have the value that turns them off.
struct LackingKeys {
  const char* paths;
  const char* off;  ///< As JSON. A section counts as its own `enabled`.
  const char* feature;
};

constexpr std::array kLackingKeys = {
    LackingKeys{"amp torch_autocast", "false", "automatic casting. Use bf16 or fp16"},
    LackingKeys{"curriculum_learning data_efficiency", "false", "a curriculum"},
    LackingKeys{"progressive_layer_drop", "false", "dropping layers"},
    LackingKeys{"elasticity", "false", "elastic batch sizes"},
    LackingKeys{"eigenvalue quantize_training zero_optimization.zero_quantized_gradients "
                "zero_optimization.zero_quantized_nontrainable_weights zero_optimization.zero_quantized_weights",
                "false", "quantized training"},
    LackingKeys{"compression_training weight_quantization zero_optimization.zeropp_loco_param", "{}", "compression"},
    LackingKeys{"sparse_attention", "{}", "sparse attention"},
    LackingKeys{"tensor_parallel", "{}", "tensor parallelism"},
    LackingKeys{"expert_parallel", "{}", "expert parallelism"},
    LackingKeys{"sequence_parallel_size", "1", "sequence parallelism"},
    LackingKeys{"zero_optimization.zenflow", "null", "ZenFlow's delayed updates"},
    LackingKeys{"gradient_allreduce_op", R"("mean")", "gradients that are not averaged over the ranks"},
    LackingKeys{"fp16.fp16_master_weights_and_grads bf16.bf16_master_weights_and_grads bf16.bf16_optimizer_states",
                "false", "16-bit master weights or moments"},
    LackingKeys{"optimizer.params.fp32_optimizer_states", "true", "16-bit master weights or moments"},
    LackingKeys{"optimizer.params.bias_correction", "true", "Adam without bias correction"},
    LackingKeys{"optimizer.params.amsgrad", "false", "AMSGrad"},
    LackingKeys{"optimizer.params.nesterov", "false", "Nesterov momentum"},
    LackingKeys{"optimizer.params.dampening", "0", "dampened momentum"},
    LackingKeys{"optimizer.params.maximize", "false", "maximizing the loss"},
    LackingKeys{"scheduler.params.last_batch_iteration", "-1", "starting in mid-schedule. Resume a run instead"},
};

/// Each before the section that holds it.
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
      refuse(path.substr(0, dot), fmt::format("Expected an object in braces, but found {}.", json_line(*found)));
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

void DeepSpeedKeys::refuse(const std::string& path, const std::string& problem) const {
  throw FileError(file_, fmt::format("{}: {}", path, problem));
}

void DeepSpeedKeys::judge_unknown(const std::string& section) {
  const Json* rest = section_of(section);
  if (rest == nullptr) return;
  std::vector<std::string> siblings;
  for (const std::string& path : known_) {
    if (path == section + last_part(path)) siblings.push_back(last_part(path));
  }
  // DeepSpeed refuses what it does not know in these, and passes over it elsewhere.
  const bool is_strict = section.starts_with("zero_optimization.") || section.ends_with(".params.");
  for (const auto& [name, value] : rest->items()) {
    constexpr std::size_t kLongestName = 100;
    const auto nearest = name.size() > kLongestName ? std::nullopt : nearest_word(name, siblings);
    if (is_strict) {
      refuse(section + name, "There is no such key here." + (nearest ? " Did you mean " + *nearest + "?" : ""));
    }
    ignored_["DeepSpeed has no such key"].push_back(section + name + (nearest ? " (" + *nearest + "?)" : ""));
  }
}

std::vector<std::string> DeepSpeedKeys::finish() {
  for (const LackingKeys& keys : kLackingKeys) {
    for (const std::string& path : words_of(keys.paths)) {
      if (is_off(take(path), Json::parse(keys.off))) continue;
      refuse(path, fmt::format("Trainyard does not support {}.", keys.feature));
    }
  }
  for (const IdleKeys& keys : kIdleKeys) {
    for (const std::string& name : words_of(keys.names)) ignore(keys.section + name, keys.reason);
  }
  for (const std::string section : kSections) {
    judge_unknown(section);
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
