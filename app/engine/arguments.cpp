#include "arguments.h"

#include <CLI/CLI.hpp>
#include <limits>

#include "base/error.h"

namespace trainyard::engine {
namespace {

CLI::Option* add_from(CLI::App& command, Arguments& values) {
  return command.add_option("--from", values.from, "The checkpoint: latest (the default), best, epoch:N or step:N");
}

void add_rank_commands(CLI::App& app, Arguments& values) {
  CLI::App& train = *app.add_subcommand("train", "Be one rank of a new run, under a launcher such as torchrun or srun");
  train.add_option("RECIPE", values.subject)->required();
  train.add_option("SETTINGS", values.overrides, "key=value");
  train.add_flag("--resume-if-present", values.resume_if_present, "Go on if the output holds a run already");
  train.add_flag("--allow-changed-inputs", values.allow_changed_inputs, "Go on although the data or model changed");

  CLI::App& resume = *app.add_subcommand("resume", "Be one rank of a run that goes on");
  resume.add_option("RUN", values.subject)->required();
  resume.add_option("SETTINGS", values.overrides, "key=value");
  add_from(resume, values);
  resume.add_option("--into", values.into, "Make a branch in this folder");
  resume.add_flag("--allow-changed-inputs", values.allow_changed_inputs, "Go on although the data or model changed");
}

/// `trainyard verify` starts these. An empty group keeps them out of the help.
void add_verify_halves(CLI::App& app, Arguments& values) {
  CLI::App& record = *app.add_subcommand("verify-record")->group("");
  record.add_option("FOLDER", values.subject)->required();
  record.add_option("STEPS", values.steps)->required();
  app.add_subcommand("verify-compare")->group("")->add_option("FOLDER", values.subject)->required();
}

void add_export(CLI::App& app, Arguments& values) {
  CLI::App& command = *app.add_subcommand("export", "Write a checkpoint as a folder that other tools load");
  command.add_option("RUN_OR_MODEL", values.subject, "A run, a model folder or a hub name")->required();
  add_from(command, values);
  command.add_option("--format", values.format, "hf: a whole model, with LoRA folded in. peft: the adapter alone")
      ->required()
      ->check(CLI::IsMember({"hf", "peft"}));
  command.add_option("--out", values.out, "A new or empty folder")->required();
  command.add_option("--dtype", values.dtype, "By default, the type that was trained in")
      ->check(CLI::IsMember({"fp32", "f32", "bf16", "fp16", "f16"}));
  command.add_option("--max-shard-size", values.max_shard_bytes, "Of each file of an hf export. By default 5GB")
      ->transform(CLI::AsSizeValue(/*kb_is_1000=*/true))
      ->check(CLI::Range(std::int64_t{1}, std::numeric_limits<std::int64_t>::max()).description(""));
  command.add_flag("--json", values.json, "Print the files and their difference from the checkpoint as JSON");
}

void add_generate(CLI::App& app, Arguments& values) {
  CLI::App& command = *app.add_subcommand("generate", "Answer a prompt, taking the most likely token each time");
  command.add_option("RUN_OR_MODEL", values.subject, "A run, a model folder or a hub name")->required();
  command.add_option("PROMPT,--prompt", values.prompt)->required();
  command.add_flag("--base", values.base, "Use the model that the run started from")
      ->excludes(add_from(command, values));
  command.add_option("--max-new-tokens", values.max_new_tokens, "By default 256")
      ->check(CLI::Range(0, std::numeric_limits<int>::max()));
  command.add_flag("--raw", values.raw, "Continue the text as it is, with no chat template");
  command.add_option("--device", values.device)->check(CLI::IsMember({"auto", "cpu", "cuda"}));
  command.add_flag("--json", values.json, "Print prompt_ids, ids and text as JSON");
  command.add_option("--logits", values.logits, "Also write the prompt's logits to this safetensors file");
}

void add_classify(CLI::App& app, Arguments& values) {
  CLI::App& command = *app.add_subcommand("classify", "Name the most likely class of each picture");
  command.add_option("RUN_OR_MODEL", values.subject, "An image run, or its export")->required();
  command.add_option("PICTURES", values.pictures, "Pictures, folders of them, or IDX images files")->required();
  add_from(command, values);
  command.add_option("--device", values.device)->check(CLI::IsMember({"auto", "cpu", "cuda"}));
  command.add_flag("--json", values.json, "Print a line of JSON for each picture, with every class's probability");
}

}  // namespace

std::optional<Arguments> parse_arguments(int argc, const char* const* argv) {
  Arguments values;
  CLI::App app("The part of Trainyard that computes. `trainyard` starts it for you.");
  app.require_subcommand(1);
  add_rank_commands(app, values);
  add_verify_halves(app, values);
  add_export(app, values);
  add_generate(app, values);
  add_classify(app, values);
  try {
    app.parse(argc, argv);
  } catch (const CLI::Success& request) {
    app.exit(request);
    return std::nullopt;
  } catch (const CLI::ParseError& error) {
    throw InputError(std::string(error.what()) + ". See --help.");
  }
  values.command = app.get_subcommands().front()->get_name();
  return values;
}

}  // namespace trainyard::engine
