#include <csignal>
#include <cstdlib>
#include <iostream>

#include "base/error.h"
#include "commands.h"

namespace trainyard::engine {

const std::atomic<bool>& catch_stop_signals() {
  static constinit std::atomic<bool> caught = false;
  for (const int signal : {SIGINT, SIGTERM}) std::signal(signal, [](int /*signal*/) { caught = true; });
  return caught;
}

void exit_with(const std::exception& error) {
  std::cout.flush();
  std::cerr << "error: " << error.what() << "\n";
  std::_Exit(dynamic_cast<const InputError*>(&error) != nullptr ? kExitBadInput : kExitFailed);
}

}  // namespace trainyard::engine

int main(int argc, char** argv) {
  namespace engine = trainyard::engine;
  try {
    const std::optional<engine::Arguments> arguments = engine::parse_arguments(argc, argv);
    if (!arguments) return 0;
    if (arguments->command == "export") {
      engine::export_run(*arguments);
    } else if (arguments->command == "generate") {
      engine::generate(*arguments);
    } else if (arguments->command == "chat") {
      engine::chat(*arguments);
    } else if (arguments->command == "classify") {
      engine::classify(*arguments);
    } else if (arguments->command == "transcribe") {
      engine::transcribe_clips(*arguments);
    } else {
      engine::be_rank(*arguments);
    }
    return 0;
  } catch (const std::exception& error) {
    engine::exit_with(error);
  }
}
