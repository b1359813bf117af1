#include "plan/fit.h"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <ranges>
#include <vector>

#include "base/error.h"
#include "base/wording.h"
#include "recipe/settings.h"

namespace trainyard {
namespace {

struct Change {
  std::string_view key;
  std::string_view value;

  bool operator==(const Change&) const = default;
};

// The cheapest first: those that cost a little time, those that cost much, and those that change the result.
constexpr std::array kChanges = {
    Change{"train.micro_batch_size", "auto"},
    Change{"train.micro_batch_tokens", "auto"},
    Change{"parallel.zero", "1"},
    Change{"parallel.zero", "2"},
    Change{"parallel.zero", "3"},
    Change{"train.recompute", "true"},
    Change{"parallel.placement", "cpu"},
    Change{"train.precision", "bf16"},
    Change{"model.lora", "true"},
    Change{"model.quantize", "nf4"},
};

std::optional<std::string> shortage(const Recipe& recipe, const Plan& plan, const Hardware& hardware) {
  const auto sentence = [](std::int64_t needed, std::int64_t present, const char* where) {
    return fmt::format("Each rank needs about {} of {} memory, but has {}.", describe_bytes(needed), where,
                       describe_bytes(present));
  };
  const bool on_card = plan.device == DeviceType::kCuda;
  const std::int64_t device = plan.peak().total();
  if (on_card && device > plan.device_bytes) return sentence(device, plan.device_bytes, "its card's");
  const std::int64_t host = plan.all_host_bytes();
  const std::int64_t host_share = host_bytes_per_rank(recipe, hardware);
  if (host > host_share) return sentence(host, host_share, "the host's");
  return std::nullopt;
}

class Adviser {
 public:
  Adviser(const Recipe& recipe, const Hardware& hardware, const Planner& planner)
      : recipe_(recipe), hardware_(hardware), planner_(planner) {}

  [[nodiscard]] std::string advice() const {
    std::vector<Change> chosen = fitting_changes("");
    // Placement only moves the need to the host, which may be the shorter of the two.
    if (chosen.empty()) chosen = fitting_changes("parallel.placement");
    if (chosen.empty()) return "No setting makes it fit. It needs more memory, or a smaller model or data.max_length.";
    std::string text = "It would fit with";
    for (const Change& change : chosen) text += fmt::format(" {}={}", change.key, change.value);
    return text + ".";
  }

 private:
  /// Adds changes until they fit, then takes back each that is not needed, the dearest first. Empty if none fit.
  [[nodiscard]] std::vector<Change> fitting_changes(std::string_view untouched_key) const {
    std::vector<Change> chosen;
    std::optional<bool> fitting;
    for (const Change& change : kChanges) {
      if (fitting == true) break;
      if (change.key == untouched_key || !is_a_step_forward(change)) continue;
      chosen.push_back(change);
      fitting = fits_with(chosen);
      if (!fitting) chosen.pop_back();
    }
    if (fitting != true) return {};

    for (const Change& change : std::views::reverse(kChanges)) {
      std::vector<Change> fewer = chosen;
      if (std::erase(fewer, change) > 0 && fits_with(fewer) == true) chosen = fewer;
    }
    return chosen;
  }

  [[nodiscard]] bool is_a_step_forward(const Change& change) const {
    const std::string now = get_setting(recipe_, std::string(change.key));
    return change.key == "parallel.zero" ? now < change.value : now != change.value;
  }

  /// Empty if the changes cannot be honoured.
  [[nodiscard]] std::optional<bool> fits_with(const std::vector<Change>& changes) const {
    try {
      Recipe changed = recipe_;
      for (const Change& change : changes) {
        set_setting(changed, std::string(change.key), std::string(change.value), {});
      }
      resolve_for_hardware(changed, hardware_);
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

std::optional<std::string> explain_misfit(const Recipe& recipe, const Plan& plan, const Hardware& hardware,
                                          const Planner& planner) {
  const std::optional<std::string> problem = shortage(recipe, plan, hardware);
  if (!problem) return std::nullopt;
  return *problem + " " + Adviser(recipe, hardware, planner).advice();
}

std::int64_t affordable_snapshot_bytes(const Recipe& recipe, const Plan& plan, const Hardware& hardware) {
  std::int64_t most = 0;
  for (const Stage& stage : plan.stages) {
    std::int64_t bytes = 0;
    for (const ChunkSpec& chunk : plan.chunks) {
      if (chunk.trained && stage.holds(chunk.first_block)) bytes += chunk.gradient_bytes() * (1 + plan.moments);
    }
    most = std::max(most, bytes / plan.sharding.ranks);
  }
  // It only saves time, so it leaves a fifth of the memory to the libraries and the rest of the machine.
  const bool fits = plan.all_host_bytes() + most <= host_bytes_per_rank(recipe, hardware) / 5 * 4;
  return recipe.checkpoint.background && fits ? most : 0;
}

}  // namespace trainyard
