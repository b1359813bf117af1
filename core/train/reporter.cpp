#include "train/reporter.h"

#include <unistd.h>

#include <algorithm>
#include <system_error>
#include <utility>

#include "base/error.h"
#include "run/journal.h"
#include "system/network.h"

namespace trainyard {
namespace {

std::optional<std::string> text_in(const Json& json) {
  return json.is_string() ? std::optional(json.get<std::string>()) : std::nullopt;
}

}  // namespace

Reporter::Reporter(const Job& job, const Mesh& mesh) : job_(job), mesh_(mesh) {
  if (mesh.rank() == 0) writer_.emplace(job.recipe.output);
  for (const Json& process : mesh.control.exchange({{"pid", getpid()}, {"host", host_name()}})) {
    status_.pids.push_back(process["pid"]);
    status_.hosts.push_back(process["host"]);
  }
}

StartingPoint Reporter::starting_point() {
  const fs::path& run = job_.recipe.output;
  std::optional<Checkpoint> found;
  Json facts;
  if (writer_) {
    found = writer_->starting_point();
    const InputFingerprints inputs = read_input_fingerprints(run);
    facts = {{"step", found ? Json(found->position.step) : Json()},
             {"changes", ChangeList::read(run).to_json()},
             {"data", inputs.data},
             {"model", inputs.model},
             {"paused", written_status(run).state == RunState::kPaused}};
  }
  facts = mesh_.control.exchange(facts).front();
  StartingPoint start{found, ChangeList(facts["changes"]), {facts["data"], facts["model"]}, facts["paused"]};
  if (writer_ || facts["step"].is_null()) return start;

  // Rank 0 has checked the files, so the manifest is enough here.
  for (Checkpoint& checkpoint : list_checkpoints(run)) {
    if (checkpoint.position.step == facts["step"]) start.checkpoint = std::move(checkpoint);
  }
  if (start.checkpoint) return start;
  throw FileError(run, "This rank does not see rank 0's checkpoint. All ranks must share the folder.");
}

void Reporter::append(const MetricsRow& row, const std::vector<SampleScore>& samples) {
  if (writer_) writer_->append(row, samples);
}

void Reporter::record_at(std::int64_t step, const std::string& type, const Json& details) {
  if (writer_) writer_->record(type, step, details);
}

std::optional<std::string> Reporter::store(const ChangeList& changes, const Recipe& latest) {
  Json failure;
  try {
    if (writer_) {
      changes.write(latest.output);
      write_run_recipe(latest);
    }
  } catch (const std::system_error& error) {
    failure = std::string("The change was not made: ") + error.what() + ".";
  }
  return text_in(mesh_.control.exchange(failure).front());
}

void Reporter::move_to(const Position& position, std::int64_t last_step) {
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

void Reporter::publish_hold(const std::string& reason) {
  status_.error = reason;
  publish(RunState::kPaused);
}

Reporter::Order Reporter::next_order(bool interrupted) {
  Json own = {{"interrupted", interrupted}};
  if (writer_) {
    const std::optional<std::string> trouble = writer_->catch_up();
    own["trouble"] = trouble ? Json(*trouble) : Json();
    own["command"] = writer_->next_command();
    own["overrides"] = writer_->overrides();
  }
  const std::vector<Json> heard = mesh_.control.exchange(own);
  const Json& first = heard.front();
  const auto sent = first["command"].get<Command>();
  const bool by_signal = std::ranges::any_of(heard, [](const Json& one) { return one["interrupted"].get<bool>(); });
  const Order order{by_signal ? Command::kStop : sent, first["overrides"], by_signal, text_in(first["trouble"])};
  owes_acknowledgement_ = writer_ && sent != Command::kNone && sent == order.command;
  return order;
}

void Reporter::acknowledge(const std::string& error) {
  if (std::exchange(owes_acknowledgement_, false)) writer_->acknowledge(error);
}

}  // namespace trainyard
