#include "launch/ranks/stop_signals.h"

#include <csignal>

namespace trainyard {
namespace {

StopSignals& stop_signals() {
  static constinit StopSignals signals;
  return signals;
}

void on_stop_signal(int signal) {
  stop_signals().any = true;
  if (signal == SIGINT) ++stop_signals().interrupts;
}

void handle(int signal, void (*handler)(int)) {
  struct sigaction action{};
  action.sa_handler = handler;
  action.sa_flags = SA_RESTART;
  ::sigaction(signal, &action, nullptr);
}

}  // namespace

StopSignals& install_stop_handlers() {
  handle(SIGINT, on_stop_signal);
  handle(SIGTERM, on_stop_signal);
  // nohup asks for hang-ups to be ignored.
  struct sigaction hangup{};
  ::sigaction(SIGHUP, nullptr, &hangup);
  if (hangup.sa_handler != SIG_IGN) handle(SIGHUP, on_stop_signal);
  // The run must survive when the reader of its progress output exits.
  handle(SIGPIPE, SIG_IGN);
  // An inherited SIG_IGN would discard the ranks' exit statuses.
  handle(SIGCHLD, SIG_DFL);
  return stop_signals();
}

}  // namespace trainyard
