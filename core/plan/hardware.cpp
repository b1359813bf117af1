#include "plan/hardware.h"

#include <dlfcn.h>
#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <charconv>

#include "base/error.h"
#include "base/system.h"
#include "plan/residence.h"
#include "recipe/recipe.h"

namespace trainyard {
namespace {

/// Calls the CUDA driver, which is loaded at run time so that nothing here needs it. True on success.
template <typename... Arguments>
bool call_driver(void* driver, const char* name, Arguments... arguments) {
  const auto function = reinterpret_cast<int (*)(Arguments...)>(dlsym(driver, name));
  return function != nullptr && function(arguments...) == 0;
}

void find_cards(Hardware& hardware) {
  constexpr int kComputeCapabilityMajor = 75;
  constexpr int kComputeCapabilityMinor = 76;
  void* driver = dlopen("libcuda.so.1", RTLD_NOW);
  if (driver == nullptr) {
    hardware.why_no_cards = "No NVIDIA driver is installed.";
    return;
  }
  call_driver(driver, "cuDriverGetVersion", &hardware.driver_cuda);
  int count = 0;
  if (!call_driver(driver, "cuInit", 0U) || !call_driver(driver, "cuDeviceGetCount", &count) || count == 0) {
    hardware.why_no_cards = "The NVIDIA driver finds no GPU.";
    return;
  }
  for (int index = 0; index < count; ++index) {
    int device = 0;
    int major = 0;
    int minor = 0;
    std::size_t bytes = 0;
    std::array<char, 256> name{};
    call_driver(driver, "cuDeviceGet", &device, index);
    call_driver(driver, "cuDeviceGetAttribute", &major, kComputeCapabilityMajor, device);
    call_driver(driver, "cuDeviceGetAttribute", &minor, kComputeCapabilityMinor, device);
    call_driver(driver, "cuDeviceGetName", name.data(), static_cast<int>(name.size() - 1), device);
    call_driver(driver, "cuDeviceTotalMem_v2", &bytes, device);
    hardware.cards.push_back({static_cast<std::int64_t>(bytes), 10 * major + minor, name.data()});
  }
}

std::int64_t most_ranks_on_a_card(const ParallelSettings& parallel) {
  std::int64_t most = 1;
  for (const std::int64_t card : parallel.devices) most = std::max(most, std::ranges::count(parallel.devices, card));
  return most;
}

/// The cards that the recipe may use, in the order that ranks take them.
std::vector<Card> chosen_cards(const ParallelSettings& parallel, const Hardware& hardware) {
  if (parallel.devices.empty()) return hardware.cards;
  if (parallel.backend != Collectives::kGloo && most_ranks_on_a_card(parallel) > 1) {
    throw SettingError("parallel.devices", "A card is listed twice. Ranks can share one with parallel.backend=gloo.");
  }
  std::vector<Card> cards;
  for (const std::int64_t number : parallel.devices) {
    if (number < 0 || number >= std::ssize(hardware.cards)) {
      throw SettingError("parallel.devices", fmt::format("There is no card {}. This machine has {}, numbered from 0.",
                                                         number, hardware.cards.size()));
    }
    cards.push_back(hardware.cards[number]);
  }
  return cards;
}

/// A launcher may spread the ranks over several machines.
std::int64_t ranks_on_this_machine(const Recipe& recipe) {
  const auto local = environment("LOCAL_WORLD_SIZE");
  std::int64_t count = *recipe.parallel.ranks;
  if (local && std::from_chars(local->data(), std::to_address(local->end()), count).ec != std::errc()) {
    throw InputError(fmt::format("LOCAL_WORLD_SIZE is \"{}\", which is not a number of ranks.", *local));
  }
  return std::clamp<std::int64_t>(count, 1, *recipe.parallel.ranks);
}

void resolve_for_cards(Recipe& recipe, const Hardware& hardware) {
  if (hardware.cards.empty()) {
    throw SettingError(recipe.parallel.devices.empty() ? "parallel.device" : "parallel.devices",
                       hardware.why_no_cards + " Set parallel.device to cpu to train on the processor.");
  }
  const std::vector<Card> cards = chosen_cards(recipe.parallel, hardware);
  if (!recipe.parallel.ranks) recipe.parallel.ranks = std::ssize(cards);
  if (ranks_on_this_machine(recipe) > std::ssize(cards)) {
    throw SettingError("parallel.ranks", fmt::format("{} ranks need a card each, but there are {}. Use {} or fewer.",
                                                     ranks_on_this_machine(recipe), cards.size(), cards.size()));
  }
  const bool has_bf16 = std::ranges::all_of(cards, &Card::has_bf16);
  if (recipe.train.precision == Precision::kBf16 && !has_bf16) {
    throw SettingError("train.precision", "bf16 needs Ampere or later cards. Use fp16 or fp32.");
  }
  if (recipe.train.precision == Precision::kAuto && has_bf16) recipe.train.precision = Precision::kBf16;
}

void resolve_layout(ParallelSettings& parallel) {
  if (!parallel.ranks) parallel.ranks = parallel.pipeline;
  if (*parallel.ranks % parallel.pipeline != 0) {
    throw SettingError("parallel.pipeline",
                       fmt::format("Each of the {0} stages needs equally many ranks, but there are {1} in all. Make "
                                   "parallel.ranks a multiple of {0}.",
                                   parallel.pipeline, *parallel.ranks));
  }
  if (parallel.pipeline == 1) {
    if (!parallel.zero) parallel.zero = has_budget(parallel.placement) ? 3 : 2;
  } else if (!parallel.zero) {
    parallel.zero = 1;
  } else if (*parallel.zero > 1) {
    throw SettingError("parallel.zero",
                       "A pipeline needs ZeRO 0 or 1. The higher stages would reduce every gradient "
                       "after each of its many micro-batches. Use 1.");
  }
}

}  // namespace

Hardware Hardware::detect() {
  Hardware hardware{.host_bytes = usable_memory_bytes()};
  find_cards(hardware);
  return hardware;
}

void resolve_for_hardware(Recipe& recipe, const Hardware& hardware) {
  ParallelSettings& parallel = recipe.parallel;
  if (parallel.device == DeviceType::kAuto) {
    parallel.device = hardware.cards.empty() && parallel.devices.empty() ? DeviceType::kCpu : DeviceType::kCuda;
  }
  if (parallel.device == DeviceType::kCuda) resolve_for_cards(recipe, hardware);
  if (parallel.device == DeviceType::kCpu && parallel.backend == Collectives::kNccl) {
    throw SettingError("parallel.backend", "NCCL works between cards only. On the processor, use auto.");
  }
  resolve_layout(parallel);
  if (recipe.train.precision == Precision::kAuto) recipe.train.precision = Precision::kFp32;
}

std::int64_t host_bytes_per_rank(const Recipe& recipe, const Hardware& hardware) {
  return hardware.host_bytes / ranks_on_this_machine(recipe);
}

std::int64_t bytes_per_rank(const Recipe& recipe, const Hardware& hardware) {
  if (recipe.parallel.device == DeviceType::kCpu) return host_bytes_per_rank(recipe, hardware);
  return std::ranges::min(chosen_cards(recipe.parallel, hardware), {}, &Card::bytes).bytes /
         most_ranks_on_a_card(recipe.parallel);
}

}  // namespace trainyard
