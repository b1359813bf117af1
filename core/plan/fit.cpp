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

/// The cheapest first: those that cost a little time, those that cost much, and those that change the result.
const std::vector<FitChange>& all_changes() {
  static const std::vector<FitChange> kChanges = {
      {"train.micro_batch_size", "auto", "Passes fewer samples through the model at a time."},
      {"train.micro_batch_tokens", "auto", "Passes fewer tokens through the model at a time."},
      {"parallel.zero", "1", "Shares the optimizer's state out among the ranks."},
      {"parallel.zero", "2", "Shares the gradients and the optimizer's state out among the ranks."},
      {"parallel.zero", "3", "Shares out the weights too, and gathers them for each pass."},
      {kRecompute, "true", "Runs each layer's forward pass twice instead of keeping its results."},
      {"parallel.placement", "cpu", "Keeps the shards in the host's memory, which is slower."},
      {"train.precision", "bf16", "Computes in 16 bits, which rounds the gradient.", false},
      {"optimizer.moments", "bf16", "Keeps Adam's moments in 16 bits, which adds noise to the updates.", false},
      {"model.lora", "true", "Trains small adapters instead of every weight.", false},
      {"model.quantize", "nf4", "Keeps the frozen weights in 4.5 bits (QLoRA).", false},
  };
  return kChanges;
}

std::string describe_gpu_shortage(const Recipe& recipe, const Plan& plan, const Hardware& hardware) {
  const std::int64_t number = fullest_gpu(recipe, hardware);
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

class Adviser {
 public:
  Adviser(const Recipe& recipe, const Hardware& hardware, const Planner& planner)
      : recipe_(recipe), hardware_(hardware), planner_(planner) {}

  [[nodiscard]] std::optional<Fit> find(const std::set<std::string>& fixed_keys) const {
    if (fits_with({}) == true) return Fit{{}, planner_(recipe_).peak().total()};
    // All that keep the gradient, and then one more of the others at a time.
    for (auto count = static_cast<std::size_t>(std::ranges::count(all_changes(), true, &FitChange::keeps_gradient));
         count <= all_changes().size(); ++count) {
      // Placement only moves the need to the host, which may be the shorter of the two.
      for (const std::string_view untouched : {"", "parallel.placement"}) {
        std::vector<FitChange> chosen = fitting_changes([&](const FitChange& change) {
          return change.key != untouched && !fixed_keys.contains(std::string(change.key)) &&
                 std::ranges::count(std::span(all_changes()).first(count), change) > 0;
        });
        if (!fixed_keys.contains(std::string(kRecomputeLayers))) recompute_fewest(chosen);
        if (!chosen.empty()) return Fit{chosen, planner_(changed_by(chosen)).peak().total()};
      }
    }
    return std::nullopt;
  }

 private:
  /// Adds changes until they fit, then takes back each that is not needed, the dearest first. Empty if none fit.
  [[nodiscard]] std::vector<FitChange> fitting_changes(const std::function<bool(const FitChange&)>& is_allowed) const {
    std::vector<FitChange> chosen;
    std::optional<bool> fitting;
    for (const FitChange& change : all_changes()) {
      if (fitting == true) break;
      if (!is_allowed(change) || !is_a_step_forward(change)) continue;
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

  /// Where the changes recompute every layer, has them recompute only as many as leave the device room to spare.
  void recompute_fewest(std::vector<FitChange>& chosen) const {
    const auto change = std::ranges::find(chosen, kRecompute, &FitChange::key);
    if (change == chosen.end()) return;
    FitChange all = *change;
    const auto is_too_few = [&](std::int64_t layers) {
      *change = {kRecomputeLayers, std::to_string(layers), "Runs the forward pass of that many layers twice."};
      if (fits_with(chosen) != true) return true;
      const Plan plan = planner_(changed_by(chosen));
      return plan.peak().total() > plan.device.comfortable_bytes();
    };
    std::int64_t too_few = 0;
    std::int64_t enough = planner_(changed_by(chosen)).recomputed_layers();
    const std::int64_t every_layer = enough;
    while (enough - too_few > 1) {
      const std::int64_t middle = (too_few + enough) / 2;
      (is_too_few(middle) ? too_few : enough) = middle;
    }
    if (enough == every_layer || is_too_few(enough)) *change = std::move(all);
  }

  [[nodiscard]] bool is_a_step_forward(const FitChange& change) const {
    const std::string now = get_setting(recipe_, std::string(change.key));
    // Under auto, the planner has tried every stage.
    if (change.key == "parallel.zero") return now != "auto" && now < change.value;
    return now != change.value;
  }

  [[nodiscard]] Recipe changed_by(const std::vector<FitChange>& changes) const {
    Recipe changed = recipe_;
    for (const FitChange& change : changes) set_setting(changed, std::string(change.key), change.value, {});
    resolve_for_hardware(changed, hardware_);
    return changed;
  }

  /// Empty if the changes cannot be honoured.
  [[nodiscard]] std::optional<bool> fits_with(const std::vector<FitChange>& changes) const {
    try {
      const Recipe changed = changed_by(changes);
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
  return Adviser(recipe, hardware, planner).find(fixed_keys);
}

std::optional<std::string> explain_misfit(const Recipe& recipe, const Plan& plan, const Hardware& hardware,
                                          const Planner& planner) {
  const std::optional<std::string> problem = shortage(recipe, plan, hardware);
  if (!problem) return std::nullopt;
  std::string text = *problem;
  const RankDevice idle = device_of_ranks(recipe, hardware.when_idle());
  const bool fits_when_idle = plan.peak().total() > plan.device.bytes && plan.peak().total() <= idle.bytes;
  if (fits_when_idle)
    text +=
        " End those programs, or name other GPUs in parallel.devices. If they are your own runs, `trainyard queue add` "
        "waits for them.";
  const std::optional<Fit> fit = find_fit(recipe, hardware, planner);
  if (!fit && fits_when_idle) return text;
  if (!fit) return text + " No setting makes it fit. It needs more memory, or a smaller model or data.max_length.";
  text += " It would fit with";
  for (const FitChange& change : fit->changes) text += fmt::format(" {}={}", change.key, change.value);
  return text + ".";
}

}  // namespace trainyard
