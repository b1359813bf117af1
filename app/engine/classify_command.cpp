#include <fmt/format.h>

#include <iostream>

#include "base/error.h"
#include "base/messages.h"
#include "commands.h"
#include "infer/classify.h"
#include "modalities/image/image_inputs.h"
#include "open_model.h"

namespace trainyard::engine {
namespace {

/// Returns one image's prediction, as --json prints it.
Json prediction_for(const ImageInput& input, std::int64_t index, std::span<const float> probabilities,
                    const ImageFormat& format) {
  const auto best = std::ranges::max_element(probabilities);
  Json prediction = {{"file", input.path.string()}};
  if (input.is_idx) prediction["index"] = index;
  prediction["class"] = format.classes[best - probabilities.begin()];
  prediction["probability"] = *best;
  if (input.labels) prediction["label"] = std::to_string((*input.labels)[index]);
  prediction["probabilities"] = probabilities;
  return prediction;
}

std::string prediction_line(const Json& prediction) {
  const auto text = [&](const char* field) { return prediction.at(field).get<std::string>(); };
  return fmt::format("{}{}\t{}\t{:.1f}%{}", text("file"),
                     prediction.contains("index") ? "#" + json_line(prediction.at("index")) : "", text("class"),
                     100 * prediction.at("probability").get<double>(),
                     prediction.contains("label") ? "\tlabel " + text("label") : "");
}

/// `probabilities` starts at this input's first image. Returns the input's number of images.
std::int64_t print_predictions(const ImageInput& input, std::span<const float> probabilities, const ImageFormat& format,
                               bool json) {
  const std::int64_t count = std::ssize(input.pixels) / format.image_bytes();
  const std::size_t classes = format.classes.size();
  std::int64_t correct = 0;
  for (std::int64_t index = 0; index < count; ++index) {
    const Json prediction = prediction_for(input, index, probabilities.subspan(index * classes, classes), format);
    std::cout << (json ? json_line(prediction) : prediction_line(prediction)) << "\n";
    if (input.labels && prediction.at("class") == prediction.at("label")) ++correct;
  }
  if (input.labels) {
    print_info(fmt::format("{}: {} of {} agree with their labels ({:.2f}%).", input.path.filename().string(), correct,
                           count, 100.0 * static_cast<double>(correct) / static_cast<double>(count)));
  }
  return count;
}

}  // namespace

void classify(const Arguments& arguments) {
  ProgressLine line;
  SavedModel model = open_model(arguments, line);
  const auto* format = model.source.format_if<ImageFormat>();
  if (format == nullptr) {
    throw InputError(arguments.subject + " is a language model and cannot classify images. Use `trainyard generate`.");
  }
  if (format->classes.empty()) {
    throw InputError(arguments.subject + " has no classes until it is trained. Name a run, or its export.");
  }
  // Reads every input first, so that a bad one fails the command before any output.
  const std::vector<ImageInput> inputs =
      read_image_inputs({arguments.inputs.begin(), arguments.inputs.end()}, *format, line.sink());
  Pixels pixels;
  for (const ImageInput& input : inputs) pixels.insert(pixels.end(), input.pixels.begin(), input.pixels.end());

  with_executor(model, arguments, line, [&](Executor& executor) {
    const Tensor probabilities = class_probabilities(executor, *format, pixels);
    std::span rest(probabilities.const_data_ptr<float>(), probabilities.numel());
    for (const ImageInput& input : inputs) {
      rest = rest.subspan(print_predictions(input, rest, *format, arguments.json) * format->classes.size());
    }
  });
}

}  // namespace trainyard::engine
