#pragma once

#include <cstdint>
#include <filesystem>
#include <vector>

#include "base/error.h"
#include "base/json.h"
#include "data/origins.h"
#include "recipe/choices.h"
#include "run/logging/data_record.h"

// samples.jsonl: what each step trained on. It names files and lines, with a stamp of what the files then held.

namespace trainyard {

struct SampleScore {
  SampleOrigin origin;
  std::int64_t supervised_tokens = 0;
  double loss = 0;  ///< The mean over those.
};

Json sample_line(std::int64_t step, const std::vector<SampleScore>& samples, const DataStamps& stamps);

/// In the step's own order. Throws InputError if the run did not train on that step.
std::vector<SampleScore> read_step_samples(const std::filesystem::path& run, std::int64_t step);

/// The files may no longer hold the rows that a step trained on.
class DataChanged : public InputError {
 public:
  using InputError::InputError;
};

/// As read_row_texts(), for samples of that step of the run with this recipe. Throws DataChanged.
std::vector<std::string> read_sample_texts(const Recipe& recipe, std::int64_t step,
                                           const std::vector<SampleScore>& samples);

}  // namespace trainyard
