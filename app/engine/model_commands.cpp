#include <fmt/format.h>

#include <iostream>

#include "base/error.h"
#include "base/wording.h"
#include "checkpoint/export.h"
#include "checkpoint/tensor_files.h"
#include "checkpoint/weight_source.h"
#include "commands.h"
#include "data/picture_inputs.h"
#include "infer/classify.h"
#include "infer/generate.h"
#include "plan/hardware.h"
#include "plan/job.h"
#include "run/run_folder.h"
#include "terminal/progress_line.h"

namespace trainyard::engine {
namespace {

/// Paths that are taken for a run or a model, but are neither.
void refuse_lookalikes(const fs::path& path) {
  if (fs::exists(path / "adapter_config.json")) {
    throw FileError(path, "This is an adapter alone. Name the run, or its export with --format hf.");
  }
  if (const fs::path run = run_path(path / "../..");
      fs::exists(path) && !fs::exists(path / "config.json") && holds_run(run)) {
    throw FileError(path, "This is part of a run. Name " + shell_word(run) + ", and a checkpoint with --from step:N.");
  }
  // runs/typo has the form of a hub name.
  if (!fs::exists(path) && path.has_parent_path() && fs::is_directory(path.parent_path())) require_run(path);
}

SavedModel open_model(const Arguments& arguments, ProgressLine& line) {
  if (arguments.command != "export" && !holds_run(arguments.subject)) {
    if (arguments.from != "latest") require_run(arguments.subject);
    refuse_lookalikes(arguments.subject);
    return SavedModel::of_source(arguments.subject, line.sink());
  }
  const auto from = arguments.base ? std::nullopt : std::optional(arguments.from);
  SavedModel model = SavedModel::of_run(arguments.subject, from, line.sink());
  for (const std::string& notice : model.notices) line.say(notice);
  return model;
}

/// The run's own layout and cards do not matter for trying it.
void choose_device(Recipe& recipe, const std::string& device) {
  recipe.parallel = {.ranks = 1};
  if (device != "auto") recipe.parallel.device = device == "cpu" ? DeviceType::kCpu : DeviceType::kCuda;
  if (recipe.train.precision != Precision::kFp32) recipe.train.precision = Precision::kAuto;
  resolve_for_hardware(recipe, Hardware::detect());
}

/// Hands `use` the model, whole in this one process.
void with_executor(SavedModel& model, const Arguments& arguments, ProgressLine& line,
                   const std::function<void(Executor&)>& use) {
  const RankPlace alone{.threads = RankPlace::from_environment().threads};
  prepare_host(alone.threads);
  const WeightSource weights(model.recipe, model.source, model.checkpoint, line.sink());
  line.clear();

  choose_device(model.recipe, arguments.device);
  const Mesh mesh = Meeting(alone).form_mesh(model.recipe.parallel);
  const Plan plan = make_inference_plan(model.source.spec, model.recipe.train.precision);
  Executor executor(plan, mesh);
  executor.chunks().load(std::cref(weights));
  use(executor);
}

std::vector<Token> encode_prompt(const SavedModel& model, const Arguments& arguments) {
  const Task task = arguments.raw ? Task::kPretrain : model.recipe.task;
  std::vector<Token> prompt = encode_question(model.source.text(), task, arguments.prompt);
  if (const auto problem = prompt_problem(prompt, model.source.spec.decoder())) throw InputError(*problem);
  return prompt;
}

void write_logits(const fs::path& path, const Tensor& logits) {
  SafetensorsWriter file(path, {{"logits", "F32", logits.sizes().vec()}});
  write_elements(file, logits);
  file.finish();
}

/// One picture's answer, as --json prints it.
Json verdict_on(const PictureInput& input, std::int64_t index, std::span<const float> probabilities,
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

/// `probabilities` begins with the input's. Returns how many pictures it had.
std::int64_t print_verdicts(const PictureInput& input, std::span<const float> probabilities, const ImageFormat& format,
                            bool json) {
  const std::int64_t count = std::ssize(input.pixels) / format.picture_bytes();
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

void export_run(const Arguments& arguments) {
  const std::atomic<bool>& interrupted = catch_stop_signals();
  prepare_host(RankPlace::from_environment().threads);
  ProgressLine line;
  const ExportOptions options{arguments.format == "hf" ? ExportFormat::kHf : ExportFormat::kPeft, arguments.out,
                              arguments.dtype};
  export_model(open_model(arguments, line), options, [&, show = line.sink()](const Progress& progress) {
    if (interrupted) throw std::runtime_error("The export was interrupted, and nothing was written.");
    show(progress);
  });
  line.clear();
  std::cout << fs::absolute(options.folder).lexically_normal().string() << "\n";
}

void generate(const Arguments& arguments) {
  ProgressLine line;
  SavedModel model = open_model(arguments, line);
  if (!model.source.reads_text()) {
    throw InputError(fmt::format("{} is an image model and writes no text. Use `trainyard classify {} PICTURE`.",
                                 arguments.subject, shell_word(arguments.subject)));
  }
  const std::vector<Token> prompt = encode_prompt(model, arguments);
  const auto stream = [&](std::string_view more) {
    if (!arguments.json) std::cout << more << std::flush;
  };
  with_executor(model, arguments, line, [&](Executor& executor) {
    if (!arguments.logits.empty()) write_logits(arguments.logits, prompt_logits(executor, prompt));
    const Reply reply = generate_greedy(executor, model.source.text(), prompt, arguments.max_new_tokens, stream);
    if (arguments.json) std::cout << json_line({{"prompt_ids", prompt}, {"ids", reply.ids}, {"text", reply.text}});
    std::cout << "\n";
  });
}

void classify(const Arguments& arguments) {
  ProgressLine line;
  SavedModel model = open_model(arguments, line);
  const auto* format = std::get_if<ImageFormat>(&model.source.format);
  if (format == nullptr) {
    throw InputError(arguments.subject + " is a language model and reads no pictures. Use `trainyard generate`.");
  }
  if (format->classes.empty()) {
    throw InputError(arguments.subject + " has no classes until it is trained. Name a run, or its export.");
  }
  // All are read first, so that a bad one stops the command before it has printed anything.
  const std::vector<PictureInput> inputs =
      read_picture_inputs({arguments.pictures.begin(), arguments.pictures.end()}, *format, line.sink());
  Pixels pixels;
  for (const PictureInput& input : inputs) pixels.insert(pixels.end(), input.pixels.begin(), input.pixels.end());

  with_executor(model, arguments, line, [&](Executor& executor) {
    const Tensor probabilities = class_probabilities(executor, *format, pixels);
    std::span rest(probabilities.const_data_ptr<float>(), probabilities.numel());
    for (const PictureInput& input : inputs) {
      rest = rest.subspan(print_verdicts(input, rest, *format, arguments.json) * format->classes.size());
    }
  });
}

}  // namespace trainyard::engine
