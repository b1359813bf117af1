#include "launch/ranks/engine_command.h"

#include <fmt/format.h>

#include <csignal>
#include <sstream>
#include <thread>

#include "base/messages.h"
#include "base/process.h"
#include "launch/ranks/engine_task.h"
#include "launch/ranks/ranks.h"
#include "run/tails.h"

namespace trainyard {

void run_engine_command(std::vector<std::string> arguments, const ProgressSink& progress) {
  const std::string command = arguments.front();
  arguments.insert(arguments.begin(), engine_program().string());
  const EngineTask scratch;
  ProcessOptions options{.log = scratch.path() / "messages.jsonl", .parent_death_signal = SIGTERM};
  options.environment.emplace(kJsonMessagesVariable, "1");
  const pid_t pid = start_process(std::move(arguments), options);

  LinesTail log(options.log);
  Progress latest{.task = "Starting the " + command};
  std::optional<ErrorInfo> error;
  std::optional<ProcessExit> exit;
  try {
    while (!exit) {
      if (progress) progress(latest);
      std::this_thread::sleep_for(kPollInterval);
      exit = poll_process(pid);
      std::istringstream lines(log.read().text);
      for (std::string line; std::getline(lines, line);) {
        const Message message = parse_message(line);
        if (message.kind == MessageKind::kError) error = message.error;
        // The text already has the share that is done.
        if (message.kind == MessageKind::kProgress) latest.task = message.text;
      }
    }
  } catch (...) {
    if (!exit && ::kill(pid, SIGTERM) == 0) wait_for_process(pid);
    throw;
  }
  if (!exit->failed()) return;
  if (error && exit->code == kExitBadInput) throw InputError(*error);
  if (error) throw TypedError(*error);
  throw std::runtime_error(exit->signal != 0 ? fmt::format("The {} was ended by signal {}.", command, exit->signal)
                                             : fmt::format("The {} failed with exit status {}.", command, exit->code));
}

}  // namespace trainyard
