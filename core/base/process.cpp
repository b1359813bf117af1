#include "base/process.h"

#include <fcntl.h>
#include <fmt/format.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <cstdio>
#include <system_error>

#include "base/files.h"
#include "base/messages.h"
#include "base/system.h"

namespace trainyard {
namespace {

constexpr int kCannotExecute = 127;

/// The null-terminated array that exec takes. `strings` must outlive it.
std::vector<char*> c_strings(std::vector<std::string>& strings) {
  std::vector<char*> pointers;
  pointers.reserve(strings.size() + 1);
  for (std::string& text : strings) pointers.push_back(text.data());
  pointers.push_back(nullptr);
  return pointers;
}

void close_descriptors_except(const std::set<int>& kept) {
  int first = STDERR_FILENO + 1;
  for (const int descriptor : kept) {
    if (descriptor > first) ::close_range(first, descriptor - 1, 0);
    first = std::max(first, descriptor + 1);
  }
  ::close_range(first, ~0U, 0);
}

std::optional<ProcessExit> reap(pid_t pid, int flags) {
  int status = 0;
  pid_t result = ::waitpid(pid, &status, flags);
  while (result < 0 && errno == EINTR) result = ::waitpid(pid, &status, flags);
  if (result == 0) return std::nullopt;
  // The status is lost if SIGCHLD is ignored.
  if (result < 0) return ProcessExit{.code = kExitFailed};
  return ProcessExit{WIFEXITED(status) ? WEXITSTATUS(status) : 0, WIFSIGNALED(status) ? WTERMSIG(status) : 0};
}

}  // namespace

EnvironmentMap child_environment() {
  EnvironmentMap variables;
  for (char** entry = environ; *entry != nullptr; std::advance(entry, 1)) {
    const std::string text = *entry;
    if (const std::size_t equals = text.find('='); equals != std::string::npos) {
      variables[text.substr(0, equals)] = text.substr(equals + 1);
    }
  }
  variables.erase(kJsonMessagesVariable);
  return variables;
}

StartGate::StartGate() {
  if (::pipe2(pipe_.data(), O_CLOEXEC) != 0) {
    throw std::system_error(errno, std::generic_category(), "Cannot open a pipe");
  }
}

StartGate::~StartGate() {
  for (const int end : pipe_) ::close(end);
}

void StartGate::wait_in_child() const {
  // The read returns once every process has closed the write end.
  ::close(pipe_[1]);
  for (char byte = 0; ::read(pipe_[0], &byte, 1) < 0 && errno == EINTR;) continue;
}

pid_t fork_process(const std::function<void()>& work, const ProcessOptions& options) {
  // Allocate and open before the fork: another thread may hold a lock that the child could never take.
  std::vector<std::string> assignments;
  assignments.reserve(options.environment.size());
  for (const auto& [name, value] : options.environment) assignments.push_back(fmt::format("{}={}", name, value));
  std::vector<char*> variables = c_strings(assignments);
  const File no_input = File::open("/dev/null");
  const std::optional<File> log = options.log.empty() ? std::nullopt : std::optional(File::append(options.log));
  const pid_t parent = ::getpid();

  const pid_t pid = ::fork();
  if (pid < 0) throw std::system_error(errno, std::generic_category(), "Cannot start a process");
  if (pid > 0) return pid;

  // The parent may have died before prctl() took effect.
  if (options.parent_death_signal != 0 &&
      (::prctl(PR_SET_PDEATHSIG, options.parent_death_signal) != 0 || ::getppid() != parent)) {
    ::_exit(kCannotExecute);
  }
  if (log) {
    ::dup2(no_input.descriptor(), STDIN_FILENO);
    ::dup2(log->descriptor(), STDERR_FILENO);
  }
  ::dup2(STDERR_FILENO, STDOUT_FILENO);
  if (options.isolation == Isolation::kProcessGroup) ::setpgid(0, 0);
  if (options.isolation == Isolation::kSession) {
    ::setsid();
    // The reader of an inherited pipe would otherwise wait until the child ends.
    close_descriptors_except(options.descriptors);
  }
  environ = variables.data();
  try {
    work();
  } catch (const std::exception& error) {
    print_error(error_info(error));
    ::_exit(kExitFailed);
  }
  ::_exit(0);
}

pid_t start_process(std::vector<std::string> arguments, const ProcessOptions& options, const StartGate* gate) {
  const std::vector<char*> pointers = c_strings(arguments);
  const auto execute = [&] {
    for (const int descriptor : options.descriptors) ::fcntl(descriptor, F_SETFD, 0);
    if (gate != nullptr) gate->wait_in_child();
    ::execvp(pointers.front(), pointers.data());
    std::perror(pointers.front());
    ::_exit(kCannotExecute);
  };
  return fork_process(execute, options);
}

ProcessExit wait_for_process(pid_t pid) { return *reap(pid, 0); }

std::optional<ProcessExit> poll_process(pid_t pid) { return reap(pid, WNOHANG); }

void exec_sibling(const std::string& name, std::vector<std::string> arguments) {
  const std::string program = sibling_path(name).string();
  arguments.insert(arguments.begin(), program);
  ::execv(program.c_str(), c_strings(arguments).data());
  throw std::system_error(errno, std::generic_category(), "Cannot start " + program);
}

}  // namespace trainyard
