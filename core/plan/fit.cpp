#include "plan/fit.h"

#include <fmt/format.h>

#include <array>
#include <vector>

#include "base/error.h"
#include "base/wording.h"
#include "recipe/settings.h"

namespace trainyard {
namespace {

struct Change {
  const char* key;
  const char* value;
};

// The cheapest first: those that cost a little time, those that cost much, and those that change the result.
constexpr std::array kChanges = {
    Change{"train.micro_batch_size", "auto"},
    Change{"parallel.zero", "1"},
    Change{"parallel.zero", "2"},
    Change{"parallel.zero", "3"},
    Change{"train.recompute", "true"},
    Change{"parallel.placement", "cpu"},
    Change{"train.precision", "bf16"},
    Change{"model.lora", "true"},
};

std::optional<std::string> shortage(const Recipe& recipe, const Plan& plan, const Hardware& hardware) {
  const auto sentence = [](std::int64_t needed, std::int64_t present, const char* where) {
    return fmt::format("Each rank needs about {} of {} memory, but has {}.", describe_bytes(needed), where,
                       describe_bytes(present));
  };
  const bool on_card = plan.device == DeviceType::kCuda;
  const std::int64_t device = plan.peak().total();
  if (on_card && device > plan.device_bytes) return sentence(device, plan.device_bytes, "its card's");
  const std::int64_t host = plan.host_bytes() + (on_card ? 0 : device);
  const std::int64_t host_share = host_bytes_per_rank(recipe, hardware);
  if (host > host_share) return sentence(host, host_share, "the host's");
  return std::nullopt;
}

class Adviser {
 public:
  Adviser(const Recipe& recipe, const Hardware& hardware, const Planner& planner)
      : recipe_(recipe), hardware_(hardware), planner_(planner) {}

  /// Adds changes until they fit, then takes back each that is not needed, the dearest first.
  [[nodiscard]] std::string advice() const {
    std::vector<Change> chosen;
    std::optional<bool> fitting;
    for (const Change& change : kChanges) {
      if (fitting == true) break;
      if (!is_a_step_forward(change)) continue;
      chosen.push_back(change);
      fitting = fits_with(chosen);
      if (!fitting) chosen.pop_back();
    }
    if (fitting != true) return "No setting makes it fit. It needs more memory, or a smaller model or data.max_length.";

    for (auto index = std::ssize(chosen) - 1; index-- > 0;) {
      std::vector<Change> fewer = chosen;
      fewer.erase(fewer.begin() + index);
      if (fits_with(fewer) == true) chosen = fewer;
    }
    std::string text = "It would fit with";
    for (const Change& change : chosen) text += fmt::format(" {}={}", change.key, change.value);
    return text + ".";
  }

 private:
  [[nodiscard]] bool is_a_step_forward(const Change& change) const {
    const std::string now = get_setting(recipe_, change.key);
    return std::string_view(change.key) == "parallel.zero" ? now < change.value : now != change.value;
  }

  /// Empty if the changes cannot be honoured.
  [[nodiscard]] std::optional<bool> fits_with(const std::vector<Change>& changes) const {
    try {
      Recipe changed = recipe_;
      for (const Change& change : changes) set_setting(changed, change.key, change.value, {});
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

}  // namespace trainyard
