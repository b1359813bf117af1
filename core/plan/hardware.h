#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "recipe/choices.h"
#include "recipe/parallel_settings.h"

namespace trainyard {

struct Card {
  std::int64_t bytes = 0;
  int capability = 0;  ///< 86 for 8.6.
  std::string name;

  [[nodiscard]] bool has_bf16() const { return capability >= 80; }
};

struct Hardware {
  std::int64_t host_bytes = 0;
  std::vector<Card> cards;   ///< Numbered as CUDA numbers them, so CUDA_VISIBLE_DEVICES applies.
  std::string why_no_cards;  ///< A sentence, where there are none.
  int driver_cuda = 0;       ///< The latest CUDA that the driver runs: 12040 for 12.4, and 0 with no driver.

  /// Asks the NVIDIA driver, if there is one, without taking memory on any card.
  static Hardware detect();
};

/// Replaces `auto` in parallel.device, ranks and zero and in train.precision. Throws SettingError for a choice
/// that this hardware cannot honour.
void resolve_for_hardware(Recipe& recipe, const Hardware& hardware);

/// The memory that each rank of a resolved recipe can count on: on its device, and on the host.
std::int64_t bytes_per_rank(const Recipe& recipe, const Hardware& hardware);
std::int64_t host_bytes_per_rank(const Recipe& recipe, const Hardware& hardware);

}  // namespace trainyard
