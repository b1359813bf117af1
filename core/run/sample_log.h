#pragma once

#include <cstdint>
#include <filesystem>
#include <vector>

#include "base/json.h"
#include "data/origins.h"
#include "recipe/choices.h"

// samples.jsonl: what each step trained on. It names files and lines, so it stays true when the data changes.

namespace trainyard {

struct SampleScore {
  SampleOrigin origin;
  std::int64_t supervised_tokens = 0;
  double loss = 0;  ///< The mean over those.
};

Json sample_line(std::int64_t step, const std::vector<SampleScore>& samples);

/// In the step's own order. Throws InputError if the run did not train on that step.
std::vector<SampleScore> read_step_samples(const std::filesystem::path& run, std::int64_t step);

/// As read_row_texts().
std::vector<std::string> read_sample_texts(const Recipe& recipe, const std::vector<SampleScore>& samples);

}  // namespace trainyard
