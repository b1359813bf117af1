// A test helper that answers each line of JSON with a line of JSON. Float arrays are passed in the file that "floats"
// names.

#include <iostream>
#include <map>

#include "audio/error_rate.h"
#include "base/files.h"
#include "data/step_stream.h"
#include "modalities/speech/speech_modality.h"
#include "modalities/speech/speech_samples.h"
#include "recipe/recipe.h"

namespace trainyard {
namespace {

void write_floats(const Json& request, const std::vector<float>& values) {
  File::create(request.at("floats").get<std::string>()).write(std::as_bytes(std::span(values)));
}

Json features(const Json& request) {
  const File file = File::open(request.at("floats").get<std::string>());
  std::vector<float> waveform(file.size() / sizeof(float));
  file.read_at(0, std::as_writable_bytes(std::span(waveform)));
  FeatureSettings settings{.mel_bins = request.value("mel_bins", 80),
                           .real_length = request.value("real_length", false),
                           .normalize = request.value("normalize", false)};
  if (request.value("paraformer", false)) settings.kind = FeatureSettings::Kind::kParaformer;
  if (request.contains("cmvn")) settings.cmvn = Cmvn::read(request.at("cmvn").get<std::string>());
  write_floats(request, compute_features(waveform, settings));
  return {{"rows", settings.rows(std::ssize(waveform))}, {"width", settings.width()}};
}

Json error_rates(const Json& request) {
  ErrorRates rates;
  for (const Json& pair : request.at("pairs")) rates.add(pair.at(0).get<std::string>(), pair.at(1).get<std::string>());
  return {{"wer", rates.words.rate()}, {"cer", rates.characters.rate()}};
}

/// The waveforms are concatenated in the file.
Json clips(const Json& request) {
  const Clips clips = Clips::open("data.train", {request.at("source").get<std::string>()}, {});
  Json listed = Json::array();
  std::vector<float> waveforms;
  for (std::int64_t index = 0; index < clips.size(); ++index) {
    const Clip clip = clips.clip(index);
    listed.push_back({clip.key, clip.transcript ? Json(*clip.transcript) : Json(), clip.samples});
    std::ranges::copy(clips.waveform(index), std::back_inserter(waveforms));
  }
  write_floats(request, waveforms);
  return {{"clips", listed}, {"notices", clips.notices()}};
}

/// Reads a whole epoch as a run would.
Json epoch(const Json& request) {
  Recipe recipe{.task = Task::kSpeech, .train = {.epochs = 1, .batch_size = 32}};
  recipe.data.train = {request.at("source").get<std::string>()};
  std::optional<fs::path> tokenizer;
  if (request.contains("tokenizer")) tokenizer = request.at("tokenizer").get<std::string>();
  const SpeechFormat format{.text = TextFormat::load(tokenizer, "auto"),
                            .features = {.real_length = true},
                            .prompt = request.value("prompt", "asr")};
  const Dataset dataset = Dataset::load(recipe, Split::kTrain, SpeechModality(format), {});
  StepStream steps(dataset, SampleOrder(dataset, recipe), {}, {}, 0);
  std::size_t decoded = 0;
  while (const auto step = steps.next()) decoded += step->packed.micro_batches.at(0).feature_rows.size();
  const LabelledTokens first = dataset.as<SpeechSamples>().sample(0);
  return {{"decoded", decoded}, {"input_ids", first.input_ids}, {"labels", first.labels}};
}

}  // namespace
}  // namespace trainyard

int main() {
  using namespace trainyard;
  const std::map<std::string, Json (*)(const Json&)> actions = {
      {"features", features}, {"error_rates", error_rates}, {"clips", clips}, {"epoch", epoch}};
  for (std::string line; std::getline(std::cin, line);) {
    try {
      const Json request = Json::parse(line);
      std::cout << json_line(actions.at(request.at("action"))(request));
    } catch (const std::exception& error) {
      std::cout << json_line({{"error", error.what()}});
    }
    std::cout << '\n' << std::flush;
  }
}
