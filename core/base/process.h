#pragma once

#include <sys/types.h>

#include <array>
#include <cstdint>
#include <filesystem>
#include <functional>
#include <map>
#include <optional>
#include <set>
#include <string>
#include <vector>

// Starts child processes and waits for them.

namespace trainyard {

using EnvironmentMap = std::map<std::string, std::string>;

/// This process's environment without kJsonMessagesVariable, since a child's output usually goes to a log.
EnvironmentMap child_environment();

/// Holds back the processes that are started with it, just before their exec, until it is destroyed.
class StartGate {
 public:
  StartGate();
  StartGate(const StartGate&) = delete;
  StartGate& operator=(const StartGate&) = delete;
  ~StartGate();

  /// Blocks a forked child until the parent has destroyed its gate.
  void wait_in_child() const;

 private:
  std::array<int, 2> pipe_{};
};

/// How far a child is separated from the parent's terminal.
enum class Isolation : std::uint8_t {
  kNone,
  kProcessGroup,  ///< Ctrl-C in the terminal does not reach the child.
  kSession,       ///< The child outlives the terminal, and keeps no file descriptor except those listed.
};

struct ProcessOptions {
  EnvironmentMap environment = child_environment();
  /// Standard output and error are appended to this file, and standard input is /dev/null. If it is empty, the child
  /// shares standard input, and writes all its output to this process's standard error.
  std::filesystem::path log;
  Isolation isolation = Isolation::kNone;
  int parent_death_signal = 0;  ///< Sent to the child when the thread that started it ends. 0 for none.
  std::set<int> descriptors;    ///< File descriptors that stay open in the child.
};

struct ProcessExit {
  int code = 0;  ///< The exit status, unless a signal ended the process.
  int signal = 0;

  [[nodiscard]] bool failed() const { return code != 0 || signal != 0; }
};

/// Starts the program `arguments[0]`, which is looked up in PATH unless it has a slash. If it cannot be executed, the
/// child prints the reason and exits with 127. Throws std::system_error if the fork or the log fails.
pid_t start_process(std::vector<std::string> arguments, const ProcessOptions& options, const StartGate* gate = nullptr);

/// Like start_process(), but the child calls `work` and exits. An exception from `work` is printed as an error.
pid_t fork_process(const std::function<void()>& work, const ProcessOptions& options);

/// Blocks until the child has exited, and reaps it.
ProcessExit wait_for_process(pid_t pid);
/// Reaps the child if it has exited. Never blocks.
std::optional<ProcessExit> poll_process(pid_t pid);

/// Replaces this process with the program at sibling_path(name). Throws std::system_error.
[[noreturn]] void exec_sibling(const std::string& name, std::vector<std::string> arguments);

}  // namespace trainyard
