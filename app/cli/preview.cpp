#include <fmt/format.h>

#include <algorithm>
#include <iostream>

#include "base/error.h"
#include "commands.h"
#include "describe_job.h"
#include "terminal/report.h"

namespace trainyard::cli {
namespace {

/// The fields that --details adds to each sample: its origin, and what the window needs to draw it.
Json sample_details(const Job& job, std::int64_t index) {
  const SampleOrigin origin = job.train.origin(index);
  Json json = {{"sample", index + 1}, {"file", origin.file}, {"line", origin.line}};
  json.update(job.model.modality->sample_details(job.train, index));
  return json;
}

/// The fields that --details adds once: the sample count, lengths or classes, and what happened to the rows.
Json data_overview(const Job& job) {
  Json json = {{"samples", job.train.size()}, {"summary", job.train.summary()}};
  json.update(job.model.modality->distribution(job.train));
  json["rows"]["train"] = to_json(job.train.report());
  if (!job.recipe.data.validation.empty()) json["rows"]["validation"] = to_json(job.validation->report());
  return json;
}

/// Brackets accompany the colour because they also show loss on whitespace.
void print_spans(const std::vector<SamplePreview::Span>& spans) {
  for (const SamplePreview::Span& span : spans) {
    if (span.has_loss) {
      std::cout << Coloured{"⟦" + span.text + "⟧", Colour::kGreen};
    } else {
      std::cout << span.text;
    }
  }
  std::cout << "\n";
}

void print_sample(const Job& job, std::int64_t index) {
  const SamplePreview sample = job.model.modality->preview(job.train, index);
  std::cout << fmt::format("--- Sample {} of {}: {}\n", index + 1, job.train.size(), sample.heading);
  print_spans(sample.spans);
  for (const SamplePreview::Part& part : sample.parts) {
    std::cout << fmt::format("- {}:\n", part.title);
    print_spans(part.spans);
  }
}

}  // namespace

void preview(const Arguments& arguments) {
  if (arguments.rows < 1) throw InputError("--rows takes a number from 1.");
  const Job job = describe_job(arguments);
  const std::int64_t size = job.train.size();
  if (arguments.sample && (*arguments.sample < 1 || *arguments.sample > size)) {
    throw InputError(ErrorKind::kNoSuchSample,
                     fmt::format("There is no sample {}. They go from 1 to {}.", *arguments.sample, size));
  }
  const std::int64_t first = arguments.sample.value_or(1) - 1;
  const std::int64_t end = arguments.sample.value_or(std::min(arguments.rows, size));

  if (!arguments.json) {
    std::cout << job.model.modality->preview_header(job.train);
    for (std::int64_t index = first; index < end; ++index) print_sample(job, index);
    return;
  }
  for (std::int64_t index = first; index < end; ++index) {
    Json sample = job.model.modality->sample_json(job.train, index);
    if (arguments.details) sample.update(sample_details(job, index), /*merge_objects=*/true);
    if (arguments.details && index == first) sample["data"] = data_overview(job);
    std::cout << json_line(sample) << "\n";
  }
}

}  // namespace trainyard::cli
