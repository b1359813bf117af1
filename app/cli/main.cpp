#include <unistd.h>

#include <cerrno>
#include <functional>
#include <iostream>
#include <map>
#include <span>
#include <system_error>

#include "base/error.h"
#include "base/system.h"
#include "commands.h"
#include "run/control.h"

namespace trainyard::cli {
namespace {

[[noreturn]] void become(const std::string& name, std::vector<std::string> words) {
  std::string program = sibling_program(name).string();
  std::vector<char*> arguments = {program.data()};
  for (std::string& word : words) arguments.push_back(word.data());
  arguments.push_back(nullptr);
  ::execv(program.c_str(), arguments.data());
  throw std::system_error(errno, std::generic_category(), "Cannot start " + program);
}

auto sending(Command command) {
  return [command](const Arguments& arguments) { send_command(arguments.subject, command); };
}

void run(const std::vector<std::string>& words) {
  const std::string first = words.empty() ? "" : words.front();
  if (first == "export" || first == "generate" || first == "classify") become("trainyard-engine", words);
  if (first == "gui") become("trainyard-gui", {words.begin() + 1, words.end()});

  const std::map<std::string, std::function<void(const Arguments&)>> commands = {
      {"train", train},
      {"resume", resume},
      {"verify", verify},
      {"check", check},
      {"preview", preview},
      {"download", download},
      {"settings", list_settings},
      {"status", show_status},
      {"runs", list_runs},
      {"checkpoints", show_checkpoints},
      {"pause", sending(Command::kPause)},
      {"continue", sending(Command::kContinue)},
      {"save", sending(Command::kSave)},
      {"stop", sending(Command::kStop)},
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
  } catch (const trainyard::InputError& error) {
    std::cerr << "error: " << error.what() << "\n";
    return trainyard::kExitBadInput;
  } catch (const std::exception& error) {
    std::cerr << "error: " << error.what() << "\n";
    return trainyard::kExitFailed;
  }
}
