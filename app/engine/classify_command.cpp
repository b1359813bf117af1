#include <fmt/format.h>

#include <iostream>

#include "base/error.h"
#include "commands.h"
#include "data/image_inputs.h"
#include "infer/classify.h"
#include "open_model.h"

namespace trainyard::engine {
namespace {

/// One image's answer, as --json prints it.
Json verdict_on(const ImageInput& input, std::int64_t index, std::span<const float> probabilities,
                const ImageFormat& format) {
  const auto best = std::ranges::max_element(probabilities);
  Json verdict = {{"file", input.path.string()}};
  if (input.is_idx) verdict["index"] = index;
  verdict["class"] = format.classes[best - probabilities.begin()];
  verdict["probability"] = *best;
  if (input.labels) verdict["label"] = std::to_string((*input.labels)[index]);
  verdict["probabilities"] = probabilities;
  return verdict;
}

std::string verdict_line(const Json& verdict) {
  const auto text = [&](const char* field) { return verdict.at(field).get<std::string>(); };
  return fmt::format("{}{}\t{}\t{:.1f}%{}", text("file"),
                     verdict.contains("index") ? "#" + json_line(verdict.at("index")) : "", text("class"),
                     100 * verdict.at("probability").get<double>(),
                     verdict.contains("label") ? "\tlabel " + text("label") : "");
}

/// `probabilities` begins with the input's. Returns how many images it had.
std::int64_t print_verdicts(const ImageInput& input, std::span<const float> probabilities, const ImageFormat& format,
                            bool json) {
  const std::int64_t count = std::ssize(input.pixels) / format.image_bytes();
  const std::size_t classes = format.classes.size();
  std::int64_t hits = 0;
  for (std::int64_t index = 0; index < count; ++index) {
    const Json verdict = verdict_on(input, index, probabilities.subspan(index * classes, classes), format);
    std::cout << (json ? json_line(verdict) : verdict_line(verdict)) << "\n";
    if (input.labels && verdict.at("class") == verdict.at("label")) ++hits;
  }
  if (input.labels) {
    std::cerr << fmt::format("{}: {} of {} agree with their labels ({:.2f}%).\n", input.path.filename().string(), hits,
                             count, 100.0 * static_cast<double>(hits) / static_cast<double>(count));
  }
  return count;
}

}  // namespace

void classify(const Arguments& arguments) {
  ProgressLine line;
  SavedModel model = open_model(arguments, line);
  const auto* format = std::get_if<ImageFormat>(&model.source.format);
  if (format == nullptr) {
    throw InputError(arguments.subject + " is a language model and reads no images. Use `trainyard generate`.");
  }
  if (format->classes.empty()) {
    throw InputError(arguments.subject + " has no classes until it is trained. Name a run, or its export.");
  }
  // All are read first, so that a bad one stops the command before it has printed anything.
  const std::vector<ImageInput> inputs =
      read_image_inputs({arguments.inputs.begin(), arguments.inputs.end()}, *format, line.sink());
  Pixels pixels;
  for (const ImageInput& input : inputs) pixels.insert(pixels.end(), input.pixels.begin(), input.pixels.end());

  with_executor(model, arguments, line, [&](Executor& executor) {
    const Tensor probabilities = class_probabilities(executor, *format, pixels);
    std::span rest(probabilities.const_data_ptr<float>(), probabilities.numel());
    for (const ImageInput& input : inputs) {
      rest = rest.subspan(print_verdicts(input, rest, *format, arguments.json) * format->classes.size());
    }
  });
}

}  // namespace trainyard::engine
