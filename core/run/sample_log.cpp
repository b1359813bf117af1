#include "run/sample_log.h"

#include <fmt/format.h>

#include <cmath>
#include <limits>
#include <map>

#include "base/error.h"
#include "base/files.h"
#include "data/row_texts.h"
#include "run/run_reader.h"

namespace trainyard {

Json sample_line(std::int64_t step, const std::vector<SampleScore>& samples) {
  constexpr double kDecimals = 1e6;
  std::map<std::string, std::size_t> numbers;
  Json files = Json::array();
  Json rows = Json::array();
  for (const SampleScore& sample : samples) {
    const auto [file, is_new] = numbers.try_emplace(sample.origin.file, numbers.size());
    if (is_new) files.push_back(sample.origin.file);
    rows.push_back(
        {file->second, sample.origin.line, sample.supervised_tokens, std::round(sample.loss * kDecimals) / kDecimals});
  }
  return {{"step", step}, {"files", files}, {"samples", rows}};
}

std::vector<SampleScore> read_step_samples(const fs::path& run, std::int64_t step) {
  require_run(run);
  const fs::path file = run / run_files::kSamples;
  std::string found;
  // A line of an earlier step means that the run went back, and what it had done since no longer holds.
  for_each_step_line(file, [&](std::int64_t its_step, const std::string& line) {
    if (its_step <= step) found = its_step == step ? line : "";
  });
  if (found.empty()) {
    throw FileError(run, fmt::format("The run has not taken step {}. It is at step {}.", step, read_status(run).step));
  }
  try {
    const Json json = Json::parse(found);
    std::vector<SampleScore> samples;
    for (const Json& row : json.at("samples")) {
      const double loss = row.at(3).is_null() ? std::numeric_limits<double>::quiet_NaN() : row.at(3).get<double>();
      samples.push_back({{json.at("files").at(row.at(0).get<std::size_t>()), row.at(1)}, row.at(2), loss});
    }
    return samples;
  } catch (const Json::exception&) {
    throw FileError(file, fmt::format("The line of step {} is damaged.", step));
  }
}

std::vector<std::string> read_sample_texts(const Recipe& recipe, const std::vector<SampleScore>& samples) {
  std::vector<SampleOrigin> origins(samples.size());
  std::ranges::transform(samples, origins.begin(), &SampleScore::origin);
  return read_row_texts(recipe, origins);
}

}  // namespace trainyard
