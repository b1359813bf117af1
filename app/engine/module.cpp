#include "module.h"

#include <csignal>
#include <cstdlib>
#include <iostream>
#include <map>

#include "commands.h"
#include "terminal/report.h"

namespace trainyard::engine {

const std::atomic<bool>& catch_stop_signals() {
  static constinit std::atomic<bool> caught = false;
  for (const int signal : {SIGINT, SIGTERM}) std::signal(signal, [](int /*signal*/) { caught = true; });
  return caught;
}

void exit_with(const std::exception& error) {
  std::cout.flush();
  std::_Exit(report_error(error));
}

void trainyard_run_engine(const Arguments& arguments) {
  const std::map<std::string, void (*)(const Arguments&)> commands = {{"train", be_rank},
                                                                      {"resume", be_rank},
                                                                      {"verify-record", be_rank},
                                                                      {"verify-compare", be_rank},
                                                                      {"export", export_run},
                                                                      {"generate", generate},
                                                                      {"chat", chat},
                                                                      {"classify", classify},
                                                                      {"transcribe", transcribe_clips},
                                                                      {"doctor-exchange", exchange_with_every_rank}};
  try {
    commands.at(arguments.command)(arguments);
  } catch (const std::exception& error) {
    exit_with(error);
  }
}

}  // namespace trainyard::engine
