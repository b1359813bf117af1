#pragma once

#include <span>
#include <string>
#include <string_view>
#include <vector>

#include <optional>
#include "base/json.h"

// The models that can be offered without a download: a short shipped catalogue, and those in the Hugging Face cache.

namespace trainyard {

struct KnownModel {
  std::string name;     ///< Its hub name.
  std::string licence;  ///< Empty if unknown.
  bool is_gated = false;
  std::string preset;  ///< For a catalogue entry, the preset that has its text model's shape.
  /// The size of its weight files in GB, if they hold more or less than two bytes for each of the preset's parameters.
  std::optional<double> download_gb;
  Json config = Json::object();  ///< Its config.json, or for a catalogue entry the fields to add to the preset's.
  bool is_cached = false;
};

/// Instruction-tuned models of the supported families, smallest first.
const std::vector<KnownModel>& catalogue();

/// The catalogue's entries to start a new user with, best first. None is gated or a large download.
std::span<const std::string_view> suggested_models(bool has_gpu);

/// Returns the models whose weights are in the cache, by name, and then the rest of the catalogue. A cached model need
/// not be supported. Unreadable folders are left out.
std::vector<KnownModel> known_models();

}  // namespace trainyard
