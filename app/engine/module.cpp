#include "module.h"

#include <csignal>
#include <cstdlib>
#include <iostream>
#include <map>

#include "commands.h"
#include "system/network.h"
#include "terminal/report.h"

namespace trainyard::engine {
namespace {

/// A shell under salloc, or one that a launcher's script has run in, keeps these though it starts no rank.
void forget_launcher() {
  for (const char* name : {"RANK", "WORLD_SIZE", "LOCAL_RANK", "LOCAL_WORLD_SIZE", "MASTER_ADDR", "MASTER_PORT",
                           "SLURM_STEP_TASKS_PER_NODE", kStoreVariable}) {
    ::unsetenv(name);
  }
}

}  // namespace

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
    const auto command = commands.at(arguments.command);
    if (command != be_rank && command != exchange_with_every_rank) forget_launcher();
    command(arguments);
  } catch (const std::exception& error) {
    exit_with(error);
  }
}

}  // namespace trainyard::engine
