#include "run/control.h"

#include <fmt/format.h>
#include <unistd.h>

#include <algorithm>
#include <chrono>
#include <thread>

#include "base/error.h"
#include "base/files.h"
#include "base/messages.h"
#include "run/journal.h"
#include "run/run_lock.h"
#include "run/run_reader.h"

namespace trainyard {
namespace {

constexpr const char* kRequest = ".request";
constexpr const char* kReply = ".reply";

fs::path reply_to(fs::path request) { return request.replace_extension(kReply); }

std::vector<fs::path> requests_by_age(const fs::path& run) {
  std::vector<fs::path> requests;
  std::error_code missing;
  for (const auto& entry : fs::directory_iterator(run / run_files::kCommands, missing)) {
    if (entry.path().extension() == kRequest) requests.push_back(entry.path());
  }
  std::ranges::sort(requests);
  return requests;
}

/// Returns an empty object if the file is missing or corrupt.
Json read_message(const fs::path& file) {
  try {
    const Json message = read_json(file);
    return message.is_object() ? message : Json::object();
  } catch (const InputError&) {
    return Json::object();
  }
}

std::string restart_advice(RunState state) {
  if (state == RunState::kQueued) return "`trainyard resume` starts it now.";
  if (state == RunState::kSuspended)
    return "`trainyard continue` restarts it, and `trainyard resume` does so with new settings.";
  return "`trainyard resume` starts it again.";
}

}  // namespace

SentCommand::SentCommand(fs::path run, Command command, const std::vector<std::string>& overrides)
    : run_(std::move(run)), command_(command) {
  if (const RunState state = read_status(run_).state; !is_live(state)) {
    const std::string verb = command == Command::kSet ? "change" : to_string(command);
    throw FileError(
        run_, fmt::format("Cannot {} a run whose state is {}. {}", verb, to_string(state), restart_advice(state)));
  }
  start_ = start_id(run_);
  const auto now = std::chrono::system_clock::now().time_since_epoch().count();
  request_ = run_ / run_files::kCommands / fmt::format("{:020}-{}{}", now, ::gettid(), kRequest);
  replace_file(request_, json_document({{"command", to_string(command)}, {"start", start_}, {"overrides", overrides}}),
               Durability::kCached);
}

bool SentCommand::done() {
  // Check this before looking for the reply: a run that has ended has written all its replies.
  const bool ended = !is_locked(run_) || start_id(run_) != start_;
  if (const Json reply = acknowledged_ ? Json::object() : read_message(reply_to(request_)); reply.contains("error")) {
    fs::remove(reply_to(request_));
    if (reply.at("error").is_string()) throw std::runtime_error(reply.at("error").get<std::string>());
    acknowledged_ = true;
  }
  if (!ended) return acknowledged_ && !ends_processes(command_);
  if (acknowledged_) return true;

  fs::remove(request_);
  const RunStatus status = read_status(run_);
  const bool ended_cleanly = status.state == RunState::kStopped || status.state == RunState::kFinished;
  if (ends_processes(command_) && ended_cleanly) return true;
  throw TypedError(status.error_kind,
                   fmt::format("The run ended before it could {}. Its state is {}.{}{}", to_string(command_),
                               to_string(status.state), status.error.empty() ? "" : " ", status.error));
}

void send_command(const fs::path& run, Command command, const std::vector<std::string>& overrides) {
  SentCommand sent(run, command, overrides);
  while (!sent.done()) std::this_thread::sleep_for(std::chrono::milliseconds(20));
}

void end_inactive_run(const fs::path& run, RunState state, const ErrorInfo& error) {
  const RunLock lock(run);
  RunStatus status = written_status(run);
  status.state = state;
  status.stopped_by_signal = false;
  status.error = error.message;
  status.error_kind = error.kind;
  record_event(run, to_string(state), status.step, error.message.empty() ? Json::object() : to_json(error));
  write_status(run, status);
}

Command CommandInbox::next() {
  for (const fs::path& request : requests_by_age(run_)) {
    Json message = read_message(request);
    request_ = request;
    const Command command = command_named(message["command"]);
    if (message["start"] != start_id(run_)) {
      acknowledge("The run was restarted before it received the command.");
    } else if (command == Command::kNone) {
      acknowledge("The run's version of Trainyard does not know that command.");
    } else {
      overrides_.clear();
      for (const Json& word : message["overrides"])
        overrides_.push_back(word.is_string() ? word.get<std::string>() : "");
      return command;
    }
  }
  return Command::kNone;
}

void CommandInbox::acknowledge(const std::string& error) {
  if (!request_) return;
  replace_file(reply_to(*request_), json_document({{"error", error.empty() ? Json() : Json(error)}}),
               Durability::kCached);
  fs::remove(*request_);
  request_.reset();
}

}  // namespace trainyard
