#include "train/reporter.h"

#include <unistd.h>

#include <algorithm>
#include <utility>

#include "base/error.h"
#include "base/network.h"

namespace trainyard {

Reporter::Reporter(const Job& job, const Mesh& mesh) : job_(job), mesh_(mesh) {
  if (mesh.rank() == 0) writer_.emplace(job.recipe.output);
  status_.steps = job.plan.steps;
  status_.epochs = job.recipe.train.epochs;
  for (const Json& process : mesh.control.exchange({{"pid", getpid()}, {"host", host_name()}})) {
    status_.pids.push_back(process["pid"]);
    status_.hosts.push_back(process["host"]);
  }
}

std::optional<Checkpoint> Reporter::starting_point() {
  std::optional<Checkpoint> found = writer_ ? writer_->starting_point() : std::nullopt;
  const Json step = mesh_.control.exchange(found ? Json(found->position.step) : Json()).front();
  if (writer_ || step.is_null()) return found;

  // Rank 0 has checked the files, so the manifest is enough here.
  for (Checkpoint& checkpoint : list_checkpoints(job_.recipe.output)) {
    if (checkpoint.position.step == step) return std::move(checkpoint);
  }
  throw FileError(job_.recipe.output, "This rank does not see rank 0's checkpoint. All ranks must share the folder.");
}

void Reporter::append(const MetricsRow& row) {
  if (writer_) writer_->append(row);
}

void Reporter::record(const std::string& type, const Json& details) {
  if (writer_) writer_->record(type, status_.step, details);
}

void Reporter::move_to(const Position& position, std::int64_t last_step) {
  status_.step = position.step;
  status_.epoch = position.epoch;
  status_.steps = last_step;
}

void Reporter::publish(RunState state, const std::string& activity) {
  status_.state = state;
  status_.activity = activity;
  if (writer_) writer_->publish(status_);
}

Reporter::Order Reporter::next_order(bool interrupted) {
  const Command sent = writer_ ? writer_->next_command() : Command::kNone;
  const std::vector<Json> heard = mesh_.control.exchange({{"command", sent}, {"interrupted", interrupted}});
  const bool by_signal = std::ranges::any_of(heard, [](const Json& one) { return one["interrupted"].get<bool>(); });
  const Order order{by_signal ? Command::kStop : heard.front()["command"].get<Command>(), by_signal};
  owes_acknowledgement_ = sent != Command::kNone && sent == order.command;
  return order;
}

void Reporter::acknowledge(const std::string& error) {
  if (std::exchange(owes_acknowledgement_, false)) writer_->acknowledge(error);
}

}  // namespace trainyard
