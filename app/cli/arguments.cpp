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

constexpr int kMaxNodes = 4096;
constexpr int kMaxSeconds = 1'000'000;
constexpr int kMaxVerifiedSteps = 1000;

class Parser {
 public:
  Parser() {
    app_.set_version_flag("--version", std::string("trainyard ") + built_with::kTrainyard);
    app_.require_subcommand(0, 1);
    add_recipe_commands();
    add_deepspeed_commands();
    add_shard_command();
    add_run_commands();
    add_eval_commands();
    add_audit_command();
    add_queue_commands();
    add_other_commands();
    add_machine_commands();
    app_.footer("`trainyard COMMAND --help` shows a command's options.\n\n" + usage_examples(""));
    for (CLI::App* command : app_.get_subcommands({})) {
      command->footer(usage_examples(command->get_name()));
      for (CLI::App* inner : command->get_subcommands({})) {
        inner->footer(usage_examples(command->get_name() + " " + inner->get_name()));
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
    if (app_.get_subcommands().empty()) throw InputError("A command is required.\n\n" + app_.help());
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
    const std::optional<std::string> nearest = closest_match(word, names_);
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

  CLI::App* with_allow_changed_inputs(CLI::App* command) {
    command->add_flag("--allow-changed-inputs", arguments_.allow_changed_inputs,
                      "Resume even if the training samples, the base model or the teacher have changed");
    return command;
  }

  CLI::App* with_from(CLI::App* command) {
    command->add_option("--from", arguments_.from, "latest (the default), best, epoch:N or step:N");
    return command;
  }

  void with_branch_flags(CLI::App* command) {
    with_from(command)->add_option("--into", arguments_.into, "Branch into this new run folder");
  }

  CLI::App* with_start_flags(CLI::App* command) {
    command->add_flag("--detach", arguments_.detach, "Train in the background, and print the run's folder");
    with_allow_changed_inputs(command);
    command->add_option("--nodes", arguments_.nodes, "Train on this many machines, each running this command")
        ->check(CLI::Range(1, kMaxNodes));
    command->add_option("--node-rank", arguments_.node_rank, "This machine's node rank, from 0")
        ->check(CLI::Range(0, kMaxNodes - 1));
    command->add_option("--master", arguments_.master, "HOST:PORT of node 0, with any free port");
    command->add_option("--wait", arguments_.wait_seconds, "Seconds to wait for the other nodes (default 600)")
        ->check(CLI::Range(0, kMaxSeconds));
    return command;
  }

  void add_planning_flags(CLI::App* check, CLI::App* preview) {
    check->add_flag("--fit", arguments_.fit, "Find the cheapest setting changes that make the run fit in memory");
    check->add_flag("--plan-only", arguments_.plan_only,
                    "Print the plan without failing on memory or checking the weights");
    preview->add_option("--sample", arguments_.sample, "Show only this sample, counting from 1")->excludes("--rows");
    preview->add_flag("--details", arguments_.details, "Include rendering data for each sample, and dataset statistics")
        ->needs("--json");
    for (CLI::App* command : {check, preview}) command->add_flag("--offline", arguments_.offline, "Download nothing");
  }

  void add_recipe_commands() {
    with_start_flags(add_with_recipe("train", "Train a model"))
        ->add_flag("--resume-if-present", arguments_.resume_if_present,
                   "Resume the run if `output` already contains one");
    with_json(add_with_recipe("check", "Check a recipe and its data, and estimate steps and memory"));
    with_json(add_with_recipe("preview", "Show samples as the model sees them"))
        ->add_option("--rows", arguments_.rows, "Number of samples (default 5)");
    add_planning_flags(app_.get_subcommand("check"), app_.get_subcommand("preview"));
    CLI::App* verify =
        with_json(add_with_recipe("verify", "Compare the parallel layout's gradients with a single-process reference"));
    verify->add_option("--steps", arguments_.steps, "Number of steps (default 3)")
        ->check(CLI::Range(1, kMaxVerifiedSteps));
    verify->add_option("--tolerance", arguments_.tolerance,
                       "Max relative difference (default: depends on the precision)");
  }

  void add_deepspeed_commands() {
    CLI::App* import = add("import", "Convert a DeepSpeed or MooER config to recipe settings");
    import->add_option("FILE", arguments_.subject, "A ds_config.json, or a MooER training config (.py)")->required();
    with_overrides(import);

    CLI::App* finetune =
        with_overrides(add("finetune", "Like `train`, but with Pai-Megatron-Patch's flags instead of a recipe"));
    for (const LauncherFlag& flag : kLauncherFlags) {
      std::string& value = arguments_.launcher_flags[std::string(flag.name)] = flag.fallback;
      finetune->add_option(std::string(flag.name), value, std::string(flag.help))
          ->capture_default_str()
          ->take_last()
          ->required(flag.fallback.empty());
    }
    finetune->add_flag("--detach", arguments_.detach, "Train in the background, and print the run's folder");
    finetune->add_flag("--resume-if-present", arguments_.resume_if_present, "Resume the run if it has been started");
    finetune->add_option("--wait", arguments_.wait_seconds, "Seconds to wait for the other machines (default 600)")
        ->check(CLI::Range(0, kMaxSeconds));
  }

  void add_shard_command() {
    constexpr int kMaxPerShard = 100'000'000;
    ShardArguments& given = arguments_.shard;
    CLI::App* shard = add("shard", "Pack recordings and their transcripts into tar shards");
    shard->add_option("--wav-scp", given.wav_scp, "Kaldi wav.scp: a key and an audio file per line")->required();
    shard->add_option("--text", given.text, "Kaldi text: a key and its transcript per line")->required();
    shard->add_option("--segments", given.segments, "Kaldi segments: key, recording, start and end in seconds");
    shard->add_option("--out", given.out, "A new or empty folder")->required();
    shard->add_option("--per-shard", given.per_shard, "Utterances per shard (default 1000)")
        ->check(CLI::Range(1, kMaxPerShard));
    shard->add_option("--max-bad-share", given.max_bad_share, "Max fraction of bad utterances to skip (default 0.05)")
        ->check(CLI::Range(0.0, 1.0));
  }

  void add_run_commands() {
    with_json(add_with_run("status", "Show a run's state"));
    add_with_run("pause", "Pause a run, keeping it in memory");
    with_allow_changed_inputs(add_with_run("continue", "Continue a paused or suspended run"));
    add_with_run("save", "Save a checkpoint now, which is never deleted automatically");
    add_with_run("stop", "Save a checkpoint and end the run's processes");
    add_with_run("suspend", "Save a checkpoint and free the GPUs until `continue`");
    with_overrides(add_with_run("set", "Change a live run's learning rate, clipping, intervals or length"))
        ->get_option("SETTINGS")
        ->description("key=value, such as optimizer.lr=1e-4. Only some settings can change during a run")
        ->required();
    with_branch_flags(with_start_flags(with_overrides(add_with_run("resume", "Resume training from a checkpoint"))));
    with_json(add("runs", "List your runs"));
    CLI::App* checkpoints = with_json(add_with_run("checkpoints", "List a run's checkpoints"));
    checkpoints->add_option("--from", arguments_.only, "List only this checkpoint: latest, best, epoch:N or step:N");
    checkpoints->add_flag("--checksums", arguments_.checksums,
                          "Detect corruption by checksums, not just by file sizes");
    with_json(with_from(add_with_run("tensors", "List a checkpoint's weights with their shapes and norms")));
    add_with_run("delete", "Delete one of a run's checkpoints")
        ->add_option("--from", arguments_.from, "latest, best, epoch:N or step:N")
        ->required();
    with_from(add_with_run("pin", "Protect a checkpoint from automatic deletion"));
    with_from(add_with_run("unpin", "Allow a pinned checkpoint to be deleted automatically again"));
    CLI::App* samples = with_json(
        add_with_run("samples", "List a step's samples with their losses, or GRPO's groups with their rewards"));
    samples->add_option("STEP,--step", arguments_.step)->required();
    samples->add_flag("--text", arguments_.details,
                      "Also show the rows, unless their files have changed since, or the completions");
  }

  void add_eval_commands() {
    constexpr std::int64_t kMaxCount = 1'000'000'000;
    EvalArguments& given = arguments_.eval;
    CLI::App* eval = with_json(add("eval", "Score a checkpoint or a model on a data file"));
    eval->add_option("MODEL", arguments_.subject, "A run folder, a model folder or a hub name")->required();
    eval->add_option("FILE", arguments_.overrides,
                     "A data file (default: the run's validation rows), then key=value for data, eval or parallel "
                     "settings");
    eval->add_option("--scorer", given.scorers,
                     "exact, contains, number, json, rouge_l, regex:PATTERN or command:PROGRAM; may be repeated. "
                     "loss alone generates nothing")
        ->allow_extra_args(false);
    eval->add_option("--against", given.against, "Compare with `base`, another checkpoint (step:N) or another model");
    eval->add_option("--from", given.from, "latest, best, epoch:N or step:N");
    eval->add_option("--max-new-tokens", given.max_new_tokens, "Default: enough for the longest reference answer")
        ->check(CLI::Range(std::int64_t{1}, kMaxCount));
    eval->add_option("--limit", given.limit, "Score only this many rows, drawn from all over the data")
        ->check(CLI::Range(std::int64_t{1}, kMaxCount));
    eval->add_option("--device", arguments_.device, "Default: the run's")
        ->check(CLI::IsMember({"auto", "cpu", "cuda"}));
    eval->add_option("--precision", given.precision, "Default: the run's")
        ->check(CLI::IsMember({"auto", "fp32", "bf16", "fp16"}));
    eval->add_option("--base-model", given.base_model, "The folder of the run's base model, if it has moved");
    eval->add_option("--out", given.out, "Keep the results under this folder instead of the run");

    CLI::App* verdict = with_json(add("verdict", "Show a stored evaluation again"));
    verdict->add_option("RUN", arguments_.subject, "A run folder, for its newest evaluation, or an evaluation's folder")
        ->required();
    for (CLI::App* command : {eval, verdict}) {
      command->add_option("--html", given.html, "Also write the verdict as one HTML page");
    }
  }

  void add_audit_command() {
    AuditArguments& given = arguments_.audit;
    CLI::App* audit =
        with_json(add_with_run("audit", "Find wrong, repeated, leaked and truncated rows in a run's data"));
    audit->add_option("--from", given.from, "The checkpoint to score with: latest, best, epoch:N or step:N")
        ->excludes(
            audit->add_flag("--no-model", given.no_model, "Use only the logged losses; needs no GPU or weights"));
    audit->add_option("--kind", given.kinds, "Only these of high_loss, conflict, leak, truncated and duplicate")
        ->delimiter(',')
        ->allow_extra_args(false);
    audit->add_option("--line", given.lines, "Only these rows, as in 12,40 or tickets.csv:12 or cat/3.png")
        ->delimiter(',')
        ->allow_extra_args(false);
    audit->add_option("--top", given.top, "Only this many of the worst findings")->check(CLI::PositiveNumber);
    audit->add_option("--exclude", given.exclude,
                      "Write the suspect rows, or those of --top or --line, to this new file for data.exclude");
  }

  void add_queue_commands() {
    CLI::App* queue = with_json(add("queue", "Queue runs to start when their GPUs are free"))->require_subcommand(0, 1);
    const auto add_with = [&](const char* name, const char* help, const char* subject) {
      CLI::App* command = queue->add_subcommand(name, help);
      command->add_option(subject, arguments_.subject)->required();
      return command;
    };
    with_branch_flags(
        with_allow_changed_inputs(with_overrides(add_with("add", "Queue a new run, or a resume", "RECIPE_OR_RUN"))));
    with_json(queue->add_subcommand("list", "List running and waiting runs, in queue order"));
    add_with("move", "Move a run to another position in the queue", "RUN")
        ->add_option("PLACE", arguments_.place, "The new position, from 1")
        ->required()
        ->check(CLI::PositiveNumber);
    add_with("remove", "Remove a run from the queue, keeping its folder", "RUN");
    queue->add_subcommand("run", "Process the queue until it is empty. Other queue commands do this in the background");
  }

  void add_other_commands() {
    // main() forwards the commands up to `gui` to other programs. They are declared here only for the help.
    add("export", "Export a checkpoint as a Hugging Face model, a PEFT adapter or GGUF");
    add("generate", "Generate text from a checkpoint or a model");
    add("predict", "Generate a reply to every row of a data file");
    add("chat", "Chat with a checkpoint or a model");
    add("classify", "Classify images with a checkpoint or an exported model");
    add("transcribe", "Transcribe audio with a checkpoint or an exported model");
    add("gui", "Open the window");
    add("download", "Download a model into the Hugging Face cache")
        ->add_option("MODEL", arguments_.subject, "A hub name")
        ->required();
    CLI::App* settings = add("settings", "List all recipe settings");
    settings->add_flag("--schema", arguments_.schema, "Print a JSON Schema")
        ->excludes(settings->add_flag("--markdown", arguments_.markdown, "Print the Markdown reference page"));
  }

  void add_machine_commands() {
    constexpr int kMaxRanks = 64;
    constexpr int kDoctorTimeoutSeconds = 120;
    CLI::App* setup = add("setup", "Find a PyTorch installation to run with, or offer to download one");
    setup
        ->add_option("--use", arguments_.subject,
                     "Use from now on: a PyTorch or LibTorch folder, or a Python environment")
        ->excludes(setup->add_flag("--fetch", arguments_.fetch, "Download missing libraries without asking"));
    CLI::App* doctor = with_json(add("doctor", "Check this machine and the communication between its GPUs"));
    doctor->preparse_callback([this](std::size_t /*words*/) { arguments_.wait_seconds = kDoctorTimeoutSeconds; });
    doctor->add_option("--device", arguments_.device, "The device to test")
        ->check(CLI::IsMember({"auto", "cpu", "cuda"}));
    doctor->add_option("--ranks", arguments_.ranks, "Number of ranks (default: one per GPU, or 2 on the CPU)")
        ->check(CLI::Range(1, kMaxRanks));
    doctor->add_option("--wait", arguments_.wait_seconds, "Seconds before ranks are considered hung (default 120)")
        ->check(CLI::Range(0, kMaxSeconds));
  }

  CLI::App app_{"Trains and fine-tunes language, speech and image models.", "trainyard"};
  Arguments arguments_;
  std::vector<std::string> names_;
};

}  // namespace

std::optional<Arguments> parse_arguments(const std::vector<std::string>& words) { return Parser().parse(words); }

}  // namespace trainyard::cli
