#include <functional>
#include <iostream>
#include <map>
#include <span>

#include "base/system.h"
#include "commands.h"
#include "run/control.h"
#include "run/queue_runner.h"
#include "terminal/report.h"

namespace trainyard::cli {
namespace {

auto sending(Command command) {
  return [command](const Arguments& arguments) { send_command(arguments.subject, command); };
}

void run(const std::vector<std::string>& words) {
  const std::string first = words.empty() ? "" : words.front();
  if (first == "export" || first == "generate" || first == "chat" || first == "classify" || first == "transcribe") {
    become_sibling("trainyard-engine", words);
  }
  if (first == "gui") become_sibling("trainyard-gui", {words.begin() + 1, words.end()});

  const std::map<std::string, std::function<void(const Arguments&)>> commands = {
      {"train", train},
      {"finetune", finetune},
      {"import", import_config},
      {"shard", shard},
      {"resume", resume},
      {"verify", verify},
      {"check", check},
      {"preview", preview},
      {"download", download},
      {"settings", list_settings},
      {"setup", setup},
      {"doctor", doctor},
      {"status", show_status},
      {"runs", list_runs},
      {"checkpoints", show_checkpoints},
      {"pause", sending(Command::kPause)},
      {"continue", continue_run},
      {"save", sending(Command::kSave)},
      {"suspend", sending(Command::kSuspend)},
      {"stop", stop},
      {"set", set},
      {"samples", show_samples},
      {"pin", pin},
      {"unpin", pin},
      {"tensors", show_tensors},
      {"delete", delete_named_checkpoint},
      {"queue add", queue_add},
      {"queue list", queue_list},
      {"queue move", queue_move},
      {"queue remove", queue_remove},
      {"queue run", [](const Arguments& /*arguments*/) { run_queue(); }},
  };
  if (const std::optional<Arguments> arguments = parse_arguments(words)) commands.at(arguments->command)(*arguments);
  if (!std::cout.flush()) throw std::runtime_error("Cannot write to standard output.");
}

}  // namespace
}  // namespace trainyard::cli

int main(int argc, char** argv) {
  try {
    const auto words = std::span(argv, argc).subspan(1);
    trainyard::cli::run({words.begin(), words.end()});
    return 0;
  } catch (const std::exception& error) {
    return trainyard::report_error(error);
  }
}
