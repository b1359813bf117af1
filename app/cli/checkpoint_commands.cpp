#include <fmt/format.h>

#include <iostream>

#include <algorithm>
#include <functional>
#include <map>
#include "base/format.h"
#include "base/messages.h"
#include "commands.h"
#include "printing.h"
#include "run/checkpoints/maintenance.h"
#include "run/checkpoints/retention.h"
#include "run/checkpoints/tensor_stats.h"
#include "run/run_folder.h"
#include "run/run_reader.h"
#include "terminal/progress_line.h"

namespace trainyard::cli {
namespace {

struct CheckedCheckpoint {
  Checkpoint checkpoint;
  std::optional<std::string> damage;
};

std::vector<CheckedCheckpoint> checked_checkpoints(const Arguments& arguments) {
  std::vector<Checkpoint> checkpoints =
      arguments.only.empty() ? list_checkpoints(arguments.subject)
                             : std::vector{find_checkpoint_unverified(arguments.subject, arguments.only)};
  // A live run may have replaced the latest since it was listed.
  while (arguments.only.empty() && !checkpoints.empty() && !lock_checkpoint(checkpoints.back())) {
    checkpoints = list_checkpoints(arguments.subject);
  }
  const IntegrityCheck integrity_check = arguments.checksums ? IntegrityCheck::kChecksums : IntegrityCheck::kSizes;
  ProgressLine line;
  for (const std::string& problem : unreadable_checkpoints(arguments.subject)) line.notice(problem);
  std::vector<CheckedCheckpoint> checked;
  checked.reserve(checkpoints.size());
  for (Checkpoint& one : checkpoints) {
    if (!one.read_lock && !lock_checkpoint(one)) continue;
    const std::optional<std::string> damage = find_damage(one, integrity_check, line.sink());
    one.read_lock.reset();
    checked.push_back({one, damage});
  }
  return checked;
}

Json checkpoint_json(const CheckedCheckpoint& checked) {
  const auto& [checkpoint, damage] = checked;
  const auto nullable = [](const std::optional<double>& loss) { return loss ? Json(*loss) : Json(); };
  return {{"step", checkpoint.position.step},
          {"epoch", checkpoint.position.epoch},
          {"path", checkpoint.path.string()},
          {"bytes", checkpoint.bytes()},
          {"ends_epoch", checkpoint.ends_epoch},
          {"ends_run", checkpoint.ends_run},
          {"damaged", damage.has_value()},
          {"damage", damage ? Json(*damage) : Json()},
          {"pinned", checkpoint.pinned},
          {"starts_branch", checkpoint.starts_branch},
          {"manual", checkpoint.manual},
          {"diverged", checkpoint.divergence_detector.has_diverged()},
          {"train_loss", nullable(checkpoint.train_loss)},
          {"validation_loss", nullable(checkpoint.validation_loss)},
          {"validation_score", checkpoint.validation_score ? Json(checkpoint.validation_score->value) : Json()}};
}

const char* status_suffix(const Checkpoint& checkpoint, bool is_damaged) {
  if (is_damaged) return " (damaged)";
  if (checkpoint.pinned) return " (pinned)";
  if (checkpoint.starts_branch) return " (starts a branch)";
  if (checkpoint.manual) return " (saved manually)";
  return checkpoint.divergence_detector.has_diverged() ? " (diverged)" : "";
}

struct MetricColumn {
  std::string title;
  std::function<std::string(const Checkpoint&)> text_of;
};

MetricColumn logged_column(std::string title, const std::vector<MetricsRow>& rows, const std::string& metric) {
  std::map<std::int64_t, std::string> cells;
  for (const MetricsRow& row : rows) {
    if (const auto value = row.find(metric)) cells[row.step] = format_metric(metric_info(metric), *value);
  }
  return {std::move(title), [cells = std::move(cells)](const Checkpoint& one) {
            return cells.contains(one.position.step) ? cells.at(one.position.step) : "-";
          }};
}

/// A manifest has only the losses, which say little about the tasks that are not supervised.
std::vector<MetricColumn> metric_columns(const std::filesystem::path& run) {
  RunReader reader(run);
  reader.poll();
  const auto is_logged = [&](const char* metric) {
    return std::ranges::any_of(reader.train(), [&](const MetricsRow& row) { return row.find(metric).has_value(); });
  };
  if (is_logged("reward")) {
    return {logged_column("Reward", reader.train(), "reward"),
            logged_column("Validation", reader.validation(), "reward")};
  }
  std::vector<MetricColumn> columns = {
      {"Loss", [](const Checkpoint& one) { return loss_text(one.train_loss); }},
      {"Validation", [](const Checkpoint& one) { return loss_text(one.validation_loss); }}};
  const bool validates = !reader.validation().empty();
  for (const auto& [metric, title] : {std::pair("reward_accuracy", "Reward acc."), {"teacher_kl", "Teacher KL"}}) {
    if (!is_logged(metric)) continue;
    columns.push_back(logged_column(fmt::format("{} ({})", title, validates ? "val" : "train"),
                                    validates ? reader.validation() : reader.train(), metric));
  }
  return columns;
}

Checkpoint named_checkpoint(const Arguments& arguments) {
  require_run(arguments.subject);
  return find_checkpoint_unverified(arguments.subject, arguments.from);
}

Json tensor_json(const TensorSummary& tensor) {
  return {{"name", tensor.name},
          {"shape", tensor.shape},
          {"dtype", tensor.dtype},
          {"norm", tensor.norm},
          {"min", tensor.lowest},
          {"max", tensor.highest},
          {"non_finite", tensor.non_finite},
          {"histogram", tensor.histogram}};
}

}  // namespace

void show_checkpoints(const Arguments& arguments) {
  require_run(arguments.subject);
  const std::vector<CheckedCheckpoint> checkpoints = checked_checkpoints(arguments);
  if (arguments.json) {
    print_json_array(checkpoints, checkpoint_json);
    return;
  }
  if (checkpoints.empty()) {
    print_info("The run has no checkpoint yet.");
    return;
  }
  const std::vector<MetricColumn> columns = metric_columns(arguments.subject);
  const auto cells = [&](const auto& text_of) {
    std::string text;
    for (const MetricColumn& column : columns) {
      text += fmt::format("{:>{}}", text_of(column), std::max<std::size_t>(column.title.size() + 2, 8));
    }
    return text;
  };
  constexpr std::string_view kColumns = "{:>8}  {:<9}{}{:>10}  {}\n";
  std::cout << fmt::format(kColumns, "Step", "Epoch", cells([](const MetricColumn& column) { return column.title; }),
                           "Size", "Folder");
  for (const CheckedCheckpoint& checked : checkpoints) {
    const Checkpoint& one = checked.checkpoint;
    std::cout << fmt::format(
        kColumns, one.position.step, fmt::format("{}{}", one.position.epoch, one.ends_epoch ? " (end)" : ""),
        cells([&](const MetricColumn& column) { return column.text_of(one); }), describe_bytes(one.bytes()),
        one.path.string() + status_suffix(one, checked.damage.has_value()));
  }
}

void show_tensors(const Arguments& arguments) {
  const Checkpoint checkpoint = named_checkpoint(arguments);
  ProgressLine line;
  const std::vector<TensorSummary> tensors = summarise_tensors(arguments.subject, checkpoint, line.sink());
  line.clear();
  if (arguments.json) {
    print_json_array(tensors, tensor_json);
    return;
  }
  std::cout << fmt::format("{:>18}{:>6}{:>12}{:>12}{:>12}  {}\n", "Shape", "Dtype", "Norm", "Min", "Max", "Tensor");
  for (const TensorSummary& one : tensors) {
    std::cout << fmt::format("{:>18}{:>6}{:>12.5g}{:>12.4g}{:>12.4g}  {}{}\n",
                             fmt::format("{}", fmt::join(one.shape, " x ")), one.dtype, one.norm, one.lowest,
                             one.highest, one.name,
                             one.non_finite > 0 ? fmt::format(" ({} not finite)", one.non_finite) : "");
  }
}

void pin(const Arguments& arguments) {
  const Checkpoint checkpoint = named_checkpoint(arguments);
  set_pinned(checkpoint, arguments.command == "pin");
  std::cout << checkpoint.path.string() << "\n";
}

void delete_named_checkpoint(const Arguments& arguments) {
  const Checkpoint checkpoint = named_checkpoint(arguments);
  delete_checkpoint(arguments.subject, checkpoint);
  std::cout << checkpoint.path.string() << "\n";
}

}  // namespace trainyard::cli
