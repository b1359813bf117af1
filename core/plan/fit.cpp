#include "plan/fit.h"

#include <fmt/format.h>

#include <algorithm>
#include <ranges>
#include <span>
#include <vector>

#include "base/error.h"
#include "base/format.h"
#include "plan/device_choice.h"
#include "recipe/recipe.h"
#include "recipe/settings.h"

namespace trainyard {
namespace {

constexpr std::string_view kRecompute = "train.recompute";
constexpr std::string_view kRecomputeLayers = "train.recompute_layers";

/// Cheapest first: changes that cost little time, then those that cost more, then those that alter the result.
const std::vector<FitChange>& all_changes() {
  static const std::vector<FitChange> kChanges = {
      {"train.micro_batch_size", "auto", "Uses fewer samples per micro-batch."},
      {"train.micro_batch_tokens", "auto", "Uses fewer tokens per micro-batch."},
      {"objective.decode_batch_size", "auto", "Samples fewer completions at once."},
      {"parallel.zero", "1", "Shards the optimizer state across the ranks."},
      {"parallel.zero", "2", "Shards the gradients and the optimizer state across the ranks."},
      {"parallel.zero", "3", "Shards the weights too, and all-gathers them for each pass."},
      {kRecompute, "true", "Recomputes each layer's activations in the backward pass (gradient checkpointing)."},
      {"parallel.placement", "cpu", "Offloads the shards to CPU memory, which is slower."},
      {"train.precision", "bf16", "Computes in bf16, which lowers the precision of the gradient.", false},
      {"optimizer.moments", "bf16", "Stores Adam's moments in bf16, which adds noise to the updates.", false},
      {"model.lora", "true", "Trains small adapters instead of every weight.", false},
      {"model.quantize", "nf4", "Quantizes the frozen weights to 4-bit NF4 (QLoRA).", false},
  };
  return kChanges;
}

std::string describe_gpu_shortage(const Recipe& recipe, const Plan& plan, const Hardware& hardware) {
  const std::int64_t number = gpu_with_least_free_memory(recipe, hardware);
  const Gpu& gpu = hardware.gpus[number];
  std::string taken = "CUDA, NCCL and the allocator need " + describe_bytes(plan.device.reserved_bytes);
  if (gpu.busy_bytes > gpu.bytes / 100) taken += ", and running programs hold " + describe_bytes(gpu.busy_bytes);
  return fmt::format("Each rank needs about {} of GPU memory, but has {}: of the {} on {}, {}.",
                     describe_bytes(plan.peak().total()), describe_bytes(plan.device.bytes), describe_bytes(gpu.bytes),
                     hardware.describe_gpu(number), taken);
}

std::optional<std::string> shortage(const Recipe& recipe, const Plan& plan, const Hardware& hardware) {
  if (plan.device.backend.is_gpu && plan.peak().total() > plan.device.bytes) {
    return describe_gpu_shortage(recipe, plan, hardware);
  }
  const std::int64_t host_share = plan.device.host_bytes;
  if (plan.all_host_bytes() <= host_share) return std::nullopt;
  const std::optional<ProcessLimit>& limit = hardware.process_limit;
  return fmt::format("Each rank needs about {} of the host's memory, but has {}{}.",
                     describe_bytes(plan.all_host_bytes()), describe_bytes(host_share),
                     limit && limit->bytes == host_share ? ": " + limit->cause : "");
}

class FitSearch {
 public:
  FitSearch(const Recipe& recipe, const Hardware& hardware, const Planner& planner)
      : recipe_(recipe), hardware_(hardware), planner_(planner) {}

  [[nodiscard]] std::optional<Fit> find(const std::set<std::string>& fixed_keys) const {
    if (fits_with({}) == true) return Fit{{}, planner_(recipe_).peak().total()};
    // Starts with the changes that preserve the result, then allows one more of the others at a time.
    for (auto count = static_cast<std::size_t>(std::ranges::count(all_changes(), true, &FitChange::keeps_gradient));
         count <= all_changes().size(); ++count) {
      // Offload only moves the demand to host memory, which may be the scarcer of the two.
      for (const std::string_view untouched : {"", "parallel.placement"}) {
        std::vector<FitChange> chosen = fitting_changes([&](const FitChange& change) {
          return change.key != untouched && !fixed_keys.contains(std::string(change.key)) &&
                 std::ranges::count(std::span(all_changes()).first(count), change) > 0;
        });
        if (!fixed_keys.contains(std::string(kRecomputeLayers))) minimize_recomputed_layers(chosen);
        if (!chosen.empty()) return Fit{chosen, planner_(recipe_with(chosen)).peak().total()};
      }
    }
    return std::nullopt;
  }

 private:
  /// Adds changes until the recipe fits, then drops the unnecessary ones, costliest first. Empty if nothing fits.
  [[nodiscard]] std::vector<FitChange> fitting_changes(const std::function<bool(const FitChange&)>& is_allowed) const {
    std::vector<FitChange> chosen;
    std::optional<bool> fitting;
    for (const FitChange& change : all_changes()) {
      if (fitting == true) break;
      if (!is_allowed(change) || !can_save_memory(change)) continue;
      chosen.push_back(change);
      fitting = fits_with(chosen);
      if (!fitting) chosen.pop_back();
    }
    if (fitting != true) return {};

    for (const FitChange& change : std::views::reverse(all_changes())) {
      std::vector<FitChange> fewer = chosen;
      if (std::erase(fewer, change) > 0 && fits_with(fewer) == true) chosen = fewer;
    }
    return chosen;
  }

  /// Replaces full recomputation by the fewest recomputed layers that leave a safety margin.
  void minimize_recomputed_layers(std::vector<FitChange>& chosen) const {
    const auto change = std::ranges::find(chosen, kRecompute, &FitChange::key);
    if (change == chosen.end()) return;
    FitChange all = *change;
    const auto is_too_few = [&](std::int64_t layers) {
      *change = {kRecomputeLayers, std::to_string(layers),
                 "Recomputes that many layers' activations in the backward pass."};
      if (fits_with(chosen) != true) return true;
      const Plan plan = planner_(recipe_with(chosen));
      return plan.peak().total() > plan.device.target_bytes();
    };
    std::int64_t too_few = 0;
    std::int64_t enough = planner_(recipe_with(chosen)).recomputed_layers();
    const std::int64_t every_layer = enough;
    while (enough - too_few > 1) {
      const std::int64_t middle = (too_few + enough) / 2;
      (is_too_few(middle) ? too_few : enough) = middle;
    }
    if (enough == every_layer || is_too_few(enough)) *change = std::move(all);
  }

  [[nodiscard]] bool can_save_memory(const FitChange& change) const {
    const std::string now = get_setting(recipe_, std::string(change.key));
    // Under auto, the planner has already tried every ZeRO stage.
    if (change.key == "parallel.zero") return now != "auto" && now < change.value;
    return now != change.value;
  }

  [[nodiscard]] Recipe recipe_with(const std::vector<FitChange>& changes) const {
    Recipe changed = recipe_;
    for (const FitChange& change : changes) set_setting(changed, std::string(change.key), change.value, {});
    resolve_for_hardware(changed, hardware_);
    return changed;
  }

  /// Returns nothing if the changed recipe is invalid.
  [[nodiscard]] std::optional<bool> fits_with(const std::vector<FitChange>& changes) const {
    try {
      const Recipe changed = recipe_with(changes);
      return !shortage(changed, planner_(changed), hardware_);
    } catch (const InputError&) {
      return std::nullopt;
    }
  }

  const Recipe& recipe_;
  const Hardware& hardware_;
  const Planner& planner_;
};

}  // namespace

std::optional<Fit> find_fit(const Recipe& recipe, const Hardware& hardware, const Planner& planner,
                            const std::set<std::string>& fixed_keys) {
  return FitSearch(recipe, hardware, planner).find(fixed_keys);
}

std::optional<std::string> explain_memory_shortage(const Recipe& recipe, const Plan& plan, const Hardware& hardware,
                                                   const Planner& planner) {
  const std::optional<std::string> problem = shortage(recipe, plan, hardware);
  if (!problem) return std::nullopt;
  std::string text = *problem;
  const RankDevice idle = rank_device_for(recipe, hardware.when_idle());
  const bool fits_when_idle = plan.peak().total() > plan.device.bytes && plan.peak().total() <= idle.bytes;
  if (fits_when_idle)
    text +=
        " End those programs, or name other GPUs in parallel.devices. If they are your own runs, `trainyard queue add` "
        "waits for them.";
  const std::optional<Fit> fit = find_fit(recipe, hardware, planner);
  if (!fit && fits_when_idle) return text;
  if (!fit) {
    const char* also = recipe.task == Task::kGrpo ? ", objective.max_new_tokens" : "";
    return text +
           fmt::format(" No setting makes it fit. It needs more memory, or a smaller model{} or data.max_length.",
                       plan.teacher ? ", teacher" : also);
  }
  text += " It would fit with";
  for (const FitChange& change : fit->changes) text += fmt::format(" {}={}", change.key, change.value);
  return text + ".";
}

}  // namespace trainyard
