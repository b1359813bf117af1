#include "arguments.h"

#include <fmt/format.h>

#include <CLI/App.hpp>
#include <CLI/Config.hpp>
#include <CLI/Formatter.hpp>
#include <algorithm>

#include "base/error.h"
#include "base/format.h"
#include "built_with.h"
#include "launcher_flags.h"
#include "terminal/examples.h"

namespace trainyard::cli {
namespace {

constexpr int kMostNodes = 4096;
constexpr int kMostSeconds = 1'000'000;
constexpr int kMostVerifiedSteps = 1000;

class Parser {
 public:
  Parser() {
    app_.set_version_flag("--version", std::string("trainyard ") + built_with::kTrainyard);
    app_.require_subcommand(0, 1);
    add_recipe_commands();
    add_deepspeed_commands();
    add_shard_command();
    add_run_commands();
    add_queue_commands();
    add_other_commands();
    add_machine_commands();
    app_.footer("`trainyard COMMAND --help` shows a command's options.\n\n" + examples_of(""));
    for (CLI::App* command : app_.get_subcommands({})) {
      command->footer(examples_of(command->get_name()));
      for (CLI::App* inner : command->get_subcommands({})) {
        inner->footer(examples_of(command->get_name() + " " + inner->get_name()));
      }
    }
  }

  std::optional<Arguments> parse(const std::vector<std::string>& words) {
    if (!words.empty() && !words.front().starts_with('-')) check_command(words.front());
    try {
      app_.parse(std::vector<std::string>(words.rbegin(), words.rend()));
    } catch (const CLI::Success& request) {
      app_.exit(request);
      return std::nullopt;
    } catch (const CLI::ParseError& error) {
      const std::string command = named_command();
      throw InputError(
          fmt::format("{}. See `trainyard {}--help`.", error.what(), command.empty() ? "" : command + " "));
    }
    if (app_.get_subcommands().empty()) throw InputError("Name a command.\n\n" + app_.help());
    arguments_.command = named_command() == "queue" ? "queue list" : named_command();
    return arguments_;
  }

 private:
  [[nodiscard]] std::string named_command() const {
    std::vector<std::string> words;
    for (const CLI::App* level = &app_; !level->get_subcommands().empty();) {
      level = level->get_subcommands().front();
      words.push_back(level->get_name());
    }
    return fmt::format("{}", fmt::join(words, " "));
  }

  void check_command(const std::string& word) const {
    if (std::ranges::find(names_, word) != names_.end()) return;
    const std::optional<std::string> nearest = nearest_word(word, names_);
    throw InputError(fmt::format("There is no command \"{}\". {}", word,
                                 nearest ? "Did you mean " + *nearest + "?" : "`trainyard --help` lists them."));
  }

  CLI::App* add(const std::string& name, const std::string& help) {
    names_.push_back(name);
    return app_.add_subcommand(name, help);
  }

  CLI::App* add_with_recipe(const std::string& name, const std::string& help) {
    CLI::App* command = add(name, help);
    command->add_option("RECIPE", arguments_.subject, "A YAML file")->required();
    return with_overrides(command);
  }

  CLI::App* add_with_run(const std::string& name, const std::string& help) {
    CLI::App* command = add(name, help);
    command->add_option("RUN", arguments_.subject, "A run folder")->required();
    return command;
  }

  CLI::App* with_overrides(CLI::App* command) {
    command->add_option("SETTINGS", arguments_.overrides, "key=value; `trainyard settings` lists the keys");
    return command;
  }

  CLI::App* with_json(CLI::App* command) {
    command->add_flag("--json", arguments_.json, "Print JSON");
    return command;
  }

  CLI::App* with_consent(CLI::App* command) {
    command->add_flag("--allow-changed-inputs", arguments_.allow_changed_inputs,
                      "Resume although the training samples or the base model have changed");
    return command;
  }

  CLI::App* with_from(CLI::App* command) {
    command->add_option("--from", arguments_.from, "latest (the default), best, epoch:N or step:N");
    return command;
  }

  void with_branch_flags(CLI::App* command) {
    with_from(command)->add_option("--into", arguments_.into, "Make a branch in this folder");
  }

  CLI::App* with_start_flags(CLI::App* command) {
    command->add_flag("--detach", arguments_.detach, "Print the run's folder and leave it training in the background");
    with_consent(command);
    command->add_option("--nodes", arguments_.nodes, "Train on this many machines, each running this command")
        ->check(CLI::Range(1, kMostNodes));
    command->add_option("--node-rank", arguments_.node_rank, "Which of them this is, from 0")
        ->check(CLI::Range(0, kMostNodes - 1));
    command->add_option("--master", arguments_.master, "HOST:PORT: node 0's machine, and a free port on it");
    command->add_option("--wait", arguments_.wait_seconds, "Seconds to wait for the other nodes (default 600)")
        ->check(CLI::Range(0, kMostSeconds));
    return command;
  }

  void add_planning_flags(CLI::App* check, CLI::App* preview) {
    check->add_flag("--fit", arguments_.fit, "Find the cheapest settings that make it fit the memory");
    check->add_flag("--plan-only", arguments_.plan_only, "Refuse neither the memory nor the weights");
    preview->add_option("--sample", arguments_.sample, "Show only this one, counting from 1")->excludes("--rows");
    preview->add_flag("--details", arguments_.details, "Add what it takes to draw a sample, and figures on them all")
        ->needs("--json");
    for (CLI::App* command : {check, preview}) command->add_flag("--offline", arguments_.offline, "Download nothing");
  }

  void add_recipe_commands() {
    with_start_flags(add_with_recipe("train", "Train a model"))
        ->add_flag("--resume-if-present", arguments_.resume_if_present, "Resume the run if `output` holds one");
    with_json(add_with_recipe("check", "Check a recipe, and plan its steps and memory"));
    with_json(add_with_recipe("preview", "Show samples as the model gets them"))
        ->add_option("--rows", arguments_.rows, "How many (default 5)");
    add_planning_flags(app_.get_subcommand("check"), app_.get_subcommand("preview"));
    CLI::App* verify = with_json(add_with_recipe("verify", "Compare the layout's gradients with one plain process's"));
    verify->add_option("--steps", arguments_.steps, "How many (default 3)")->check(CLI::Range(1, kMostVerifiedSteps));
    verify->add_option("--tolerance", arguments_.tolerance, "The relative difference to allow (default: by precision)");
  }

  void add_deepspeed_commands() {
    CLI::App* import = add("import", "Print the recipe settings that equal a DeepSpeed or MooER config");
    import->add_option("FILE", arguments_.subject, "A ds_config.json, or a MooER training config (.py)")->required();
    with_overrides(import);

    CLI::App* finetune = with_overrides(add("finetune", "Train with the flags of Pai-Megatron-Patch's launcher"));
    for (const LauncherFlag& flag : kLauncherFlags) {
      std::string& value = arguments_.launcher_flags[std::string(flag.name)] = flag.fallback;
      finetune->add_option(std::string(flag.name), value, std::string(flag.help))
          ->capture_default_str()
          ->take_last()
          ->required(flag.fallback.empty());
    }
    finetune->add_flag("--detach", arguments_.detach, "Print the run's folder and leave it training in the background");
    finetune->add_flag("--resume-if-present", arguments_.resume_if_present, "Resume the run if it has been started");
    finetune->add_option("--wait", arguments_.wait_seconds, "Seconds to wait for the other machines (default 600)")
        ->check(CLI::Range(0, kMostSeconds));
  }

  void add_shard_command() {
    constexpr int kMostPerShard = 100'000'000;
    ShardArguments& given = arguments_.shard;
    CLI::App* shard = add("shard", "Pack recordings and their transcripts into tar shards");
    shard->add_option("--wav-scp", given.wav_scp, "Lines of a key and an audio file")->required();
    shard->add_option("--text", given.text, "Lines of a key and its transcript")->required();
    shard->add_option("--segments", given.segments, "Lines of a key, a recording's key, and start and end in seconds");
    shard->add_option("--out", given.out, "A new or empty folder")->required();
    shard->add_option("--per-shard", given.per_shard, "Utterances in each shard (default 1000)")
        ->check(CLI::Range(1, kMostPerShard));
    shard->add_option("--max-bad-share", given.max_bad_share, "The share of bad utterances to leave out (default 0.05)")
        ->check(CLI::Range(0.0, 1.0));
  }

  void add_run_commands() {
    with_json(add_with_run("status", "Show a run's state"));
    add_with_run("pause", "Hold a run in memory");
    with_consent(add_with_run("continue", "Take a paused or suspended run on"));
    add_with_run("save", "Save a checkpoint now, which newer ones never push out");
    add_with_run("stop", "Save a checkpoint and end the run's processes");
    add_with_run("suspend", "Save a checkpoint and free the GPUs until `continue`");
    with_overrides(add_with_run("set", "Change a live run's rate, clipping, intervals or length"))
        ->get_option("SETTINGS")
        ->required();
    with_branch_flags(with_start_flags(with_overrides(add_with_run("resume", "Train on from a checkpoint"))));
    with_json(add("runs", "List your runs"));
    CLI::App* checkpoints = with_json(add_with_run("checkpoints", "List a run's checkpoints"));
    checkpoints->add_option("--from", arguments_.only, "Only this one: latest, best, epoch:N or step:N");
    checkpoints->add_flag("--checksums", arguments_.checksums, "Read every byte to find damage, not just the sizes");
    with_json(with_from(add_with_run("tensors", "List a checkpoint's weights with their shapes and norms")));
    add_with_run("delete", "Delete one of a run's checkpoints")
        ->add_option("--from", arguments_.from, "latest, best, epoch:N or step:N")
        ->required();
    with_from(add_with_run("pin", "Keep a checkpoint for good"));
    with_from(add_with_run("unpin", "Let a checkpoint make way for newer ones again"));
    CLI::App* samples = with_json(add_with_run("samples", "List a step's samples with their files, lines and losses"));
    samples->add_option("STEP,--step", arguments_.step)->required();
    samples->add_flag("--text", arguments_.details, "Also show the rows, unless their files have changed since");
  }

  void add_queue_commands() {
    CLI::App* queue = with_json(add("queue", "Let runs wait until their GPUs are free"))->require_subcommand(0, 1);
    const auto add_with = [&](const char* name, const char* help, const char* subject) {
      CLI::App* command = queue->add_subcommand(name, help);
      command->add_option(subject, arguments_.subject)->required();
      return command;
    };
    with_branch_flags(with_consent(with_overrides(add_with("add", "Queue a new run, or a resume", "RECIPE_OR_RUN"))));
    with_json(queue->add_subcommand("list", "List the runs that train and wait, in order"));
    add_with("move", "Give a run another place", "RUN")
        ->add_option("PLACE", arguments_.place, "From 1")
        ->required()
        ->check(CLI::PositiveNumber);
    add_with("remove", "Take a run out, and leave its folder", "RUN");
    queue->add_subcommand("run", "Start runs until none is left. The other queue commands do this in the background");
  }

  void add_other_commands() {
    // main() hands the first of these to other programs. They are here for the help.
    add("export", "Write a checkpoint as a Hugging Face model, a PEFT adapter or GGUF");
    add("generate", "Let a run's checkpoint or a model answer a prompt");
    add("chat", "Talk with a run's checkpoint or a model");
    add("classify", "Let an image run's checkpoint or its export name the classes of images");
    add("transcribe", "Let a speech run's checkpoint or its export write what is said in recordings");
    add("gui", "Open the window");
    add("download", "Fetch a model into the Hugging Face cache")
        ->add_option("MODEL", arguments_.subject, "A hub name")
        ->required();
    CLI::App* settings = add("settings", "List a recipe's settings");
    settings->add_flag("--schema", arguments_.schema, "As a JSON Schema")
        ->excludes(settings->add_flag("--markdown", arguments_.markdown, "As a reference page"));
  }

  void add_machine_commands() {
    constexpr int kMostRanks = 64;
    constexpr int kPatienceSeconds = 120;
    CLI::App* setup = add("setup", "Find the PyTorch that Trainyard computes with, or offer to fetch it");
    setup->add_option("--use", arguments_.subject, "From now on: a PyTorch or LibTorch folder, or a Python environment")
        ->excludes(setup->add_flag("--fetch", arguments_.fetch, "Fetch what is missing without asking"));
    CLI::App* doctor = with_json(add("doctor", "Check this machine, and that data arrives whole between its GPUs"));
    doctor->preparse_callback([this](std::size_t /*words*/) { arguments_.wait_seconds = kPatienceSeconds; });
    doctor->add_option("--device", arguments_.device, "Where the ranks run")
        ->check(CLI::IsMember({"auto", "cpu", "cuda"}));
    doctor->add_option("--ranks", arguments_.ranks, "How many (default: one a GPU, or 2 on the CPU)")
        ->check(CLI::Range(1, kMostRanks));
    doctor->add_option("--wait", arguments_.wait_seconds, "Seconds after which ranks count as hung (default 120)")
        ->check(CLI::Range(0, kMostSeconds));
  }

  CLI::App app_{"Trains and fine-tunes language, speech and image models.", "trainyard"};
  Arguments arguments_;
  std::vector<std::string> names_;
};

}  // namespace

std::optional<Arguments> parse_arguments(const std::vector<std::string>& words) { return Parser().parse(words); }

}  // namespace trainyard::cli
