#include "run/logging/group_log.h"

#include <fmt/format.h>

#include <algorithm>
#include <charconv>
#include <fstream>
#include <limits>
#include <optional>

#include "base/error.h"
#include "base/files.h"
#include "run/run_reader.h"

namespace trainyard {
namespace {

struct StepLine {
  std::int64_t offset = 0;
  std::int64_t step = 0;
  std::string text;
};

/// Returns the first complete line with a step that begins at or after `offset`.
std::optional<StepLine> line_from(std::ifstream& stream, std::int64_t offset) {
  constexpr std::string_view kPrefix = R"({"step":)";
  stream.clear();
  stream.seekg(std::max<std::int64_t>(offset - 1, 0));
  if (offset > 0) stream.ignore(std::numeric_limits<std::streamsize>::max(), '\n');
  for (StepLine line; stream.good();) {
    line.offset = stream.tellg();
    if (!std::getline(stream, line.text).good() || !line.text.starts_with(kPrefix)) continue;
    const std::string_view rest = std::string_view(line.text).substr(kPrefix.size());
    if (std::from_chars(rest.begin(), rest.end(), line.step).ec == std::errc()) return line;
  }
  return std::nullopt;
}

/// Returns the first line of `step` or a later one. A line may take a megabyte, so the file is never read whole.
std::optional<StepLine> lower_bound(const fs::path& file, std::int64_t step) {
  std::ifstream stream(file, std::ios::ate);
  std::optional<StepLine> found;
  for (std::int64_t low = 0, high = stream.tellg(); low < high;) {
    // Within a line's length of the answer, halving would read the same lines again and again.
    const std::int64_t middle = found && high - low <= std::ssize(found->text) ? low : low + (high - low) / 2;
    std::optional<StepLine> line = line_from(stream, middle);
    if (line && line->step < step) {
      low = line->offset + std::ssize(line->text) + 1;
    } else {
      high = middle;
      if (line) found = std::move(line);
    }
  }
  return found;
}

Json to_json(const CompletionGroup& group) {
  Json completions = Json::array();
  for (const SampledCompletion& one : group.completions) {
    completions.push_back({{"reward", one.reward},
                           {"advantage", one.advantage},
                           {"scores", one.scores},
                           {"truncated", one.is_cut},
                           {"text", one.text},
                           {"ids", one.ids}});
  }
  return {{"index", group.index},   {"file", group.origin.file},    {"line", group.origin.line},
          {"prompt", group.prompt}, {"reference", group.reference}, {"completions", std::move(completions)}};
}

SampledCompletion completion_from(const Json& json) {
  return {.ids = json.at("ids").get<std::vector<Token>>(),
          .text = json.at("text"),
          .is_cut = json.at("truncated"),
          .scores = json.at("scores").get<std::vector<double>>(),
          .reward = json.at("reward"),
          .advantage = json.at("advantage")};
}

}  // namespace

bool CompletionGroup::is_tied() const {
  return std::ranges::adjacent_find(completions, std::ranges::not_equal_to(), &SampledCompletion::reward) ==
         completions.end();
}

Json group_line(std::int64_t step, const std::vector<CompletionGroup>& groups,
                const std::vector<std::string>& score_names) {
  Json written = Json::array();
  for (const CompletionGroup& group : groups) written.push_back(to_json(group));
  return {{"step", step}, {"rewards", score_names}, {"groups", std::move(written)}};
}

std::vector<CompletionGroup> groups_from(const Json& line) {
  std::vector<CompletionGroup> groups;
  groups.reserve(line.at("groups").size());
  for (const Json& json : line.at("groups")) {
    CompletionGroup group{.index = json.at("index"),
                          .origin = {json.at("file"), json.at("line")},
                          .prompt = json.at("prompt"),
                          .reference = json.at("reference"),
                          .score_names = line.at("rewards").get<std::vector<std::string>>()};
    std::ranges::transform(json.at("completions"), std::back_inserter(group.completions), completion_from);
    groups.push_back(std::move(group));
  }
  return groups;
}

void rewind_groups(const fs::path& run, std::int64_t step) {
  const fs::path file = run / run_files::kGroups;
  if (const std::optional<StepLine> line = lower_bound(file, step)) fs::resize_file(file, line->offset);
}

std::vector<CompletionGroup> read_step_groups(const fs::path& run, std::int64_t step) {
  require_run(run);
  const fs::path file = run / run_files::kGroups;
  const std::optional<StepLine> line = lower_bound(file, step);
  if (!line || line->step != step) {
    throw FileError(run, fmt::format("The run has sampled no completions at step {}. It is at step {}.", step,
                                     read_status(run).step));
  }
  try {
    return groups_from(Json::parse(line->text));
  } catch (const Json::exception&) {
    throw FileError(file, fmt::format("The line of step {} is damaged.", step));
  }
}

}  // namespace trainyard
