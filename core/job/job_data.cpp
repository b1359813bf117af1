#include "job/job_data.h"

#include <fmt/format.h>

#include "base/error.h"
#include "data/image_samples.h"
#include "data/order.h"
#include "data/shared_rows.h"
#include "data/speech_samples.h"
#include "data/text_samples.h"

namespace trainyard {
namespace {

Dataset load_split(Job& job, Split split, const ProgressSink& progress) {
  Dataset dataset = Dataset::load(job.recipe, split, job.model.format, progress);
  for (std::string& notice : dataset.notices()) job.notices.push_back(std::move(notice));
  return dataset;
}

void check_weights(const Job& job) {
  const std::vector<Source>& sources = job.train.sources();
  const std::vector<std::int64_t> shares = epoch_shares(sources, job.recipe.data.weights);
  for (std::size_t i = 0; i < shares.size(); ++i) {
    if (sources[i].size == 0) {
      throw SettingError("data.weights", fmt::format("{} has a weight, but no sample is left of it.", sources[i].name));
    }
    if (shares[i] == 0) {
      throw SettingError("data.weights", fmt::format("The share of {} is less than one of an epoch's {} samples. Raise "
                                                     "its weight, or leave it out.",
                                                     sources[i].name, job.train.size()));
    }
  }
}

void load_training_data(Job& job, const ProgressSink& progress) {
  const DataSettings& data = job.recipe.data;
  if (!data.weights.empty() && data.weights.size() != data.train.size()) {
    throw SettingError("data.weights", fmt::format("Give one weight for each entry of data.train: {}, not {}.",
                                                   data.train.size(), data.weights.size()));
  }
  if (data.validation_fraction > 0 && !data.validation.empty()) {
    throw SettingError("data.validation_fraction", "Use this or data.validation, not both.");
  }
  job.train = load_split(job, Split::kTrain, progress);
  if (data.validation_fraction > 0) {
    job.validation = job.train.part(Split::kValidation, data.validation_fraction);
    job.train = job.train.part(Split::kTrain, data.validation_fraction);
    if (job.validation->size() == 0) {
      throw SettingError("data.validation_fraction", "No source has two samples, so none can be held out.");
    }
  }
  check_weights(job);
}

/// Empty where it cannot be told: windows that are held out from pretraining are not rows.
std::optional<RowTally> shared_rows(const Job& job) {
  if (!job.validation || (job.train.is_part() && job.recipe.task == Task::kPretrain)) return std::nullopt;
  return find_shared_rows(job.train, *job.validation);
}

void check_positions(Job& job, const Dataset& samples, const std::string& key) {
  const Decoder& decoder = job.model.spec.decoder();
  if (samples.longest() > decoder.max_positions) {
    const std::string problem = fmt::format("{} has a sample of {} tokens, but the model has {} positions.", key,
                                            samples.longest(), decoder.max_positions);
    // Rotary positions go on past the trained ones; learned positions end.
    if (decoder.rotary_frequencies.empty()) {
      throw SettingError("data.max_length", fmt::format("{} Use {} or less.", problem, decoder.max_positions));
    }
    if (!decoder.limiting_field.empty()) {
      throw SettingError("data.max_length",
                         fmt::format("{} Past those, {} in its config.json changes the maths in a way that Trainyard "
                                     "lacks. Use {} or less, or turn that off.",
                                     problem, decoder.limiting_field, decoder.max_positions));
    }
    job.notices.push_back(problem);
  }
}

void check_tokens(Job& job, const Dataset& dataset, const std::string& key) {
  const auto& samples = dataset.as<TextSamples>();
  const Decoder& decoder = job.model.spec.decoder();
  if (samples.largest_token() >= decoder.vocabulary) {
    const SampleOrigin row = samples.largest_token_origin();
    throw SettingError(key, fmt::format("{}:{} holds the token id {}, but the model knows only {} tokens. Use the "
                                        "model's own tokenizer.",
                                        row.file, row.line, samples.largest_token(), decoder.vocabulary));
  }
  check_positions(job, dataset, key);
}

void check_prompts(const Job& job) {
  for (const std::string& prompt : job.recipe.generate.prompts) {
    const auto problem =
        prompt_problem(encode_question(job.model.text(), job.recipe.task, prompt), job.model.spec.decoder());
    if (problem) throw SettingError("generate.prompts", *problem);
  }
}

void load_text(Job& job, const ProgressSink& progress) {
  const Recipe& recipe = job.recipe;
  if (recipe.task == Task::kImage) {
    throw SettingError("model.source", fmt::format("{} is a language model, but the task is image. Use preset:alexnet, "
                                                   "or an export of an image run.",
                                                   job.model.name));
  }
  load_training_data(job, progress);
  check_tokens(job, job.train, "data.train");
  if (job.train.is_part()) check_positions(job, *job.validation, "data.train");
  if (!recipe.data.validation.empty()) {
    job.validation = load_split(job, Split::kValidation, progress);
    check_tokens(job, *job.validation, "data.validation");
  }
  if (const std::optional<RowTally> shared = shared_rows(job); shared && shared->count > 0) {
    job.notices.push_back(fmt::format("{} validation {} also in the training data, which flatters the loss: {}.",
                                      shared->count, shared->count == 1 ? "row is" : "rows are", shared->places()));
  }
  check_prompts(job);

  if (job.model.spec.decoder().attention_dropout > 0) {
    job.notices.emplace_back("The model's dropout inside attention is off, so that every layout gives one gradient.");
  }
}

void check_utterances(Job& job, const Dataset& dataset, const std::string& key) {
  const Token largest = dataset.as<SpeechSamples>().largest_token();
  if (largest >= job.model.spec.decoder().vocabulary) {
    throw SettingError(key, fmt::format("A sample holds the token id {}, which the model does not know. Use the "
                                        "model's own tokenizer.",
                                        largest));
  }
  check_positions(job, dataset, key);
}

void load_speech(Job& job, const ProgressSink& progress) {
  if (!job.recipe.generate.prompts.empty()) {
    throw SettingError("generate.prompts", "A speech run transcribes validation clips instead. Leave them out.");
  }
  if (job.model.spec.has_frozen(ModelPart::kProjector) && job.model.encoder->settings.adapter.empty()) {
    job.notices.emplace_back("The audio adapter is frozen at random weights. model.audio.adapter names trained ones.");
  }
  load_training_data(job, progress);
  check_utterances(job, job.train, "data.train");
  if (!job.recipe.data.validation.empty()) job.validation = load_split(job, Split::kValidation, progress);
  if (job.validation) check_utterances(job, *job.validation, "data.validation");
}

/// IDX labels may skip a number, and a trained model may know more classes than the data has.
void note_untrained_classes(Job& job) {
  const auto& images = job.train.as<ImageSamples>();
  const std::vector<std::int64_t> sizes = images.class_sizes();
  std::vector<std::string> untrained;
  for (std::size_t label = 0; label < sizes.size(); ++label) {
    if (sizes[label] == 0) untrained.push_back(images.format().classes[label]);
  }
  if (!untrained.empty())
    job.notices.push_back("These classes have no training image: " + list_classes(untrained) + ".");
}

void load_images(Job& job, const ProgressSink& progress) {
  if (job.recipe.task != Task::kImage) {
    throw SettingError("task", fmt::format("{} classifies images and reads no text. Set task: image, or name a "
                                           "language model.",
                                           job.model.name));
  }
  if (!job.recipe.generate.prompts.empty()) {
    throw SettingError("generate.prompts",
                       "An image model answers no prompts. Leave them out, and try it with `trainyard classify`.");
  }
  load_training_data(job, progress);
  const std::vector<std::string>& classes = job.train.as<ImageSamples>().format().classes;
  if (classes.size() < 2) {
    throw SettingError("data.train", fmt::format("Every image is of the class {}. Training needs two classes or more.",
                                                 list_classes(classes)));
  }
  job.model.set_classes(classes);
  note_untrained_classes(job);
  if (!job.recipe.data.validation.empty()) job.validation = load_split(job, Split::kValidation, progress);
}

}  // namespace

void load_job_data(Job& job, const ProgressSink& progress) {
  const auto load_with_tokens = job.model.encoder ? load_speech : load_text;
  (job.model.reads_text() ? load_with_tokens : load_images)(job, progress);
}

Json data_report(const Job& job) {
  Json json;
  const std::vector<std::int64_t> shares = epoch_shares(job.train.sources(), job.recipe.data.weights);
  for (std::size_t i = 0; const Source& source : job.train.sources()) {
    json["sources"].push_back({{"name", source.name},
                               {"samples", source.size},
                               {"samples_per_epoch", shares.empty() ? source.size : shares[i++]}});
  }
  if (!std::holds_alternative<TextFormat>(job.model.format)) return json;
  json["rows"]["train"] = to_json(job.train.report());
  if (!job.recipe.data.validation.empty()) json["rows"]["validation"] = to_json(job.validation->report());
  if (const std::optional<RowTally> shared = shared_rows(job)) json["rows"]["shared"] = to_json(*shared);
  return json;
}

std::vector<std::string> describe_sources(const Job& job) {
  const std::vector<Source>& sources = job.train.sources();
  if (sources.size() == 1) return {};
  const std::vector<std::int64_t> shares = epoch_shares(sources, job.recipe.data.weights);
  std::vector<std::string> lines;
  for (std::size_t i = 0; i < sources.size(); ++i) {
    lines.push_back(fmt::format("{}: {} samples", sources[i].name, sources[i].size));
    if (!shares.empty()) lines.back() += fmt::format(", and {} drawn an epoch", shares[i]);
  }
  return lines;
}

}  // namespace trainyard
