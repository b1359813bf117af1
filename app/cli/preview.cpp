#include <fmt/format.h>

#include <algorithm>
#include <iostream>

#include "base/error.h"
#include "commands.h"
#include "data/image_samples.h"
#include "data/speech_samples.h"
#include "data/text_samples.h"
#include "describe_job.h"
#include "sample_details.h"
#include "terminal/report.h"

namespace trainyard::cli {
namespace {

/// Which samples to show, and how.
struct Choice {
  std::int64_t first = 0;
  std::int64_t end = 0;
  bool json = false;
  bool details = false;
};

void print_json(Json sample, const Job& job, std::int64_t index, const Choice& choice) {
  if (choice.details) sample.update(sample_details(job, index));
  if (choice.details && index == choice.first) sample["data"] = data_overview(job);
  std::cout << json_line(sample) << "\n";
}

/// The brackets stay beside the colour, since they also show where blanks carry loss.
void print_marked(const TextFormat& format, const LabelledTokens& sample) {
  const auto has_loss = [&](std::size_t index) { return index > 0 && sample.labels[index] != kNoLoss; };
  for (std::size_t start = 0, end = 0; start < sample.input_ids.size(); start = end) {
    while (end < sample.input_ids.size() && has_loss(end) == has_loss(start)) ++end;
    const std::string piece = format.decode(std::span(sample.input_ids).subspan(start, end - start));
    if (has_loss(start)) {
      std::cout << Coloured{"⟦" + piece + "⟧", Colour::kGreen};
    } else {
      std::cout << piece;
    }
  }
  std::cout << "\n";
}

void show(const Job& job, const TextFormat& format, const Choice& choice) {
  const Dataset& dataset = job.train;
  for (std::int64_t index = choice.first; index < choice.end; ++index) {
    const LabelledTokens sample = dataset.as<TextSamples>().sample(dataset.stored_index(index));
    if (choice.json) {
      print_json({{"input_ids", sample.input_ids}, {"labels", sample.labels}}, job, index, choice);
    } else {
      std::cout << fmt::format("--- Sample {} of {}: {} tokens, loss on {} in ⟦ ⟧\n", index + 1, dataset.size(),
                               dataset.length(index), dataset.supervised_tokens(index));
      print_marked(format, sample);
    }
  }
}

void show(const Job& job, const SpeechFormat& format, const Choice& choice) {
  const Dataset& dataset = job.train;
  const auto& samples = dataset.as<SpeechSamples>();
  for (std::int64_t index = choice.first; index < choice.end; ++index) {
    const Clip clip = samples.clip(dataset.stored_index(index));
    LabelledTokens sample = samples.sample(dataset.stored_index(index));
    const double seconds = static_cast<double>(clip.samples) / kSampleRate;
    if (choice.json) {
      print_json({{"input_ids", sample.input_ids}, {"labels", sample.labels}, {"key", clip.key}, {"seconds", seconds}},
                 job, index, choice);
      continue;
    }
    const std::int64_t audio = format.audio_tokens(clip.samples);
    for (auto* tokens : {&sample.input_ids, &sample.labels}) tokens->erase(tokens->begin(), tokens->begin() + audio);
    std::cout << fmt::format("--- Sample {} of {}: {}, {} tokens, loss on {} in ⟦ ⟧\n[{:.2f} s of audio as {} tokens]",
                             index + 1, dataset.size(), clip.key, dataset.length(index),
                             dataset.supervised_tokens(index), seconds, audio);
    print_marked(format.text, sample);
  }
}

/// Brighter is denser. A letter is about twice as tall as wide, so it stands for two pixels.
std::string sketch(std::span<const std::uint8_t> image, std::int64_t side) {
  constexpr std::string_view kShades = " .:-=+*#%@";
  std::string text;
  for (std::int64_t row = 0; row < side; row += 2) {
    for (std::int64_t column = 0; column < side; ++column) {
      const int sum = image[row * side + column] + image[std::min(row + 1, side - 1) * side + column];
      text += kShades[sum * kShades.size() / 512];
    }
    text += '\n';
  }
  return text;
}

void show(const Job& job, const ImageFormat& format, const Choice& choice) {
  const Dataset& dataset = job.train;
  const auto& images = dataset.as<ImageSamples>();
  if (!choice.json) {
    std::cout << "Output  Images  Class\n";
    const std::vector<std::int64_t> sizes = images.class_sizes();
    for (std::size_t label = 0; label < sizes.size(); ++label) {
      std::cout << fmt::format("{:>6}  {:>8}  {}\n", label, sizes[label], format.classes[label]);
    }
  }
  for (std::int64_t index = choice.first; index < choice.end; ++index) {
    const std::int64_t label = images.label(dataset.stored_index(index));
    const std::span<const std::uint8_t> image = images.image(dataset.stored_index(index));
    const std::string& name = format.classes[label];
    if (choice.json) {
      print_json({{"label", label}, {"class", name}, {"pixels", image}}, job, index, choice);
    } else {
      std::cout << fmt::format("--- Sample {} of {}: class {}\n{}", index + 1, dataset.size(), name,
                               sketch(image, format.side));
    }
  }
}

}  // namespace

void preview(const Arguments& arguments) {
  if (arguments.rows < 1) throw InputError("--rows takes a number from 1.");
  const Job job = describe_job(arguments);
  Choice choice{0, std::min(arguments.rows, job.train.size()), arguments.json, arguments.details};
  if (const auto sample = arguments.sample) {
    if (*sample < 1 || *sample > job.train.size()) {
      throw InputError(fmt::format("There is no sample {}. They go from 1 to {}.", *sample, job.train.size()));
    }
    choice.first = *sample - 1;
    choice.end = *sample;
  }
  std::visit([&](const auto& format) { show(job, format, choice); }, job.model.format);
}

}  // namespace trainyard::cli
