#include "train/reporter.h"

#include <unistd.h>

#include <algorithm>
#include <system_error>
#include <utility>

#include "base/error.h"
#include "base/messages.h"
#include "run/journal.h"
#include "system/network.h"

namespace trainyard {
namespace {

std::optional<ErrorInfo> optional_error(const Json& json) {
  return json.is_null() ? std::nullopt : std::optional(error_from(json));
}

}  // namespace

Reporter::Reporter(const Job& job, const Mesh& mesh) : job_(job), mesh_(mesh) {
  if (mesh.rank() == 0) writer_.emplace(job.recipe.output);
  for (const Json& process : mesh.control.all_gather_object({{"pid", getpid()}, {"host", host_name()}})) {
    status_.pids.push_back(process["pid"]);
    status_.hosts.push_back(process["host"]);
  }
}

StartingPoint Reporter::starting_point() {
  const fs::path& run = job_.recipe.output;
  std::optional<Checkpoint> found;
  Json shared;
  if (writer_) {
    found = writer_->starting_point();
    const InputFingerprints inputs = read_input_fingerprints(run);
    shared = {{"step", found ? Json(found->position.step) : Json()},
              {"changes", ChangeList::read(run).to_json()},
              {"data", inputs.data},
              {"model", inputs.model},
              {"paused", written_status(run).state == RunState::kPaused}};
  }
  shared = mesh_.control.all_gather_object(shared).front();
  StartingPoint start{found, ChangeList(shared["changes"]), {shared["data"], shared["model"]}, shared["paused"]};
  if (writer_ || shared["step"].is_null()) return start;

  // Rank 0 has checked the files, so the manifest is enough here.
  for (Checkpoint& checkpoint : list_checkpoints(run)) {
    if (checkpoint.position.step == shared["step"]) start.checkpoint = std::move(checkpoint);
  }
  if (start.checkpoint) return start;
  throw FileError(
      run, "This rank cannot see rank 0's checkpoint. The run folder must be on a file system that all ranks share.");
}

void Reporter::append(const MetricsRow& row, const std::vector<SampleScore>& samples) {
  if (writer_) writer_->append(row, samples);
}

void Reporter::append_groups(std::int64_t step, const std::vector<CompletionGroup>& groups) {
  if (writer_) writer_->append_groups(step, groups);
}

void Reporter::append_reference(const ReferenceValues& values) {
  if (writer_) writer_->append_reference(values);
}

void Reporter::record_at(std::int64_t step, const std::string& type, const Json& details) {
  if (writer_) writer_->record(type, step, details);
}

std::optional<ErrorInfo> Reporter::store(const ChangeList& changes, const Recipe& latest) {
  Json failure;
  try {
    if (writer_) {
      changes.write(latest.output);
      write_run_recipe(latest);
    }
  } catch (const std::system_error& error) {
    failure = to_json(ErrorInfo{error_info(error).kind, std::string("The change was not made: ") + error.what() + "."});
  }
  return optional_error(mesh_.control.all_gather_object(failure).front());
}

void Reporter::set_position(const Position& position, std::int64_t last_step) {
  status_.step = position.step;
  status_.epoch = position.epoch;
  status_.steps = last_step;
  status_.epochs = job_.recipe.train.epochs;
}

void Reporter::publish(RunState state, const std::string& activity) {
  status_.state = state;
  status_.activity = activity;
  if (state != RunState::kPaused) status_.error.clear();
  if (writer_) writer_->publish(status_);
}

void Reporter::publish_pause(const ErrorInfo& reason) {
  status_.error = reason.message;
  status_.error_kind = reason.kind;
  publish(RunState::kPaused);
}

Reporter::Request Reporter::next_request(bool interrupted) {
  Json own = {{"interrupted", interrupted}};
  if (writer_) {
    const std::optional<ErrorInfo> failure = writer_->flush();
    own["write_failure"] = failure ? to_json(*failure) : Json();
    own["command"] = writer_->next_command();
    own["overrides"] = writer_->overrides();
  }
  const std::vector<Json> ranks = mesh_.control.all_gather_object(own);
  const Json& first = ranks.front();
  const auto sent = first["command"].get<Command>();
  const bool by_signal = std::ranges::any_of(ranks, [](const Json& rank) { return rank["interrupted"].get<bool>(); });
  const Request request{by_signal ? Command::kStop : sent, first["overrides"], by_signal,
                        optional_error(first["write_failure"])};
  owes_acknowledgement_ = writer_ && sent != Command::kNone && sent == request.command;
  return request;
}

void Reporter::acknowledge(const std::string& error) {
  if (std::exchange(owes_acknowledgement_, false)) writer_->acknowledge(error);
}

}  // namespace trainyard
