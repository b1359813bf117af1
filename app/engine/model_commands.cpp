#include <iostream>

#include "base/error.h"
#include "base/wording.h"
#include "checkpoint/export.h"
#include "checkpoint/tensor_files.h"
#include "checkpoint/weight_source.h"
#include "commands.h"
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
  if (arguments.command == "generate" && !holds_run(arguments.subject)) {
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
  if (recipe.train.precision == Precision::kBf16) recipe.train.precision = Precision::kAuto;
  resolve_for_hardware(recipe, Hardware::detect());
}

std::vector<Token> encode_prompt(const SavedModel& model, const Arguments& arguments) {
  const Task task = arguments.raw ? Task::kPretrain : model.recipe.task;
  std::vector<Token> prompt = encode_question(model.source.text, task, arguments.prompt);
  if (const auto problem = prompt_problem(prompt, model.source.spec.decoder)) throw InputError(*problem);
  return prompt;
}

void write_logits(const fs::path& path, const Tensor& logits) {
  SafetensorsWriter file(path, {{"logits", "F32", logits.sizes().vec()}});
  write_elements(file, logits);
  file.finish();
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
  const RankPlace alone{.threads = RankPlace::from_environment().threads};
  prepare_host(alone.threads);
  ProgressLine line;
  SavedModel model = open_model(arguments, line);
  const TextFormat& text = model.source.text;
  const std::vector<Token> prompt = encode_prompt(model, arguments);
  const WeightSource weights(model.recipe, model.source, model.checkpoint, line.sink());
  line.clear();

  choose_device(model.recipe, arguments.device);
  const Mesh mesh = Meeting(alone).form_mesh(model.recipe.parallel);
  const Plan plan = make_inference_plan(model.source.spec, model.recipe.train.precision);
  Executor executor(plan, mesh);
  executor.chunks().load(std::cref(weights));
  if (!arguments.logits.empty()) write_logits(arguments.logits, prompt_logits(executor, prompt));

  const auto stream = [&](std::string_view more) {
    if (!arguments.json) std::cout << more << std::flush;
  };
  const Reply reply = generate_greedy(executor, text, prompt, arguments.max_new_tokens, stream);
  if (arguments.json) std::cout << json_line({{"prompt_ids", prompt}, {"ids", reply.ids}, {"text", reply.text}});
  std::cout << "\n";
}

}  // namespace trainyard::engine
