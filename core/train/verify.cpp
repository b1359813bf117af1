#include "train/verify.h"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <map>

#include "checkpoint/pieces.h"
#include "diagnostics/verify_result.h"
#include "run/checkpoints/manifest.h"
#include "run/tails.h"
#include "train/rollouts.h"
#include "train/trainer.h"

namespace trainyard {
namespace {

constexpr const char* kGradientKind = "gradient";
/// Holds the metrics row of each step that the layout under test took.
constexpr const char* kRowsFile = "rows.json";

/// In a step's folder. Rounding may change a sampled token, so the comparison takes the same completions.
constexpr const char* kGroupsFile = "groups.json";

fs::path step_folder(const Job& job, std::int64_t step) { return job.recipe.output / fmt::format("step_{}", step); }

/// Only fp16 may skip a step. In other precisions a non-finite gradient is an error that the comparison must report.
bool overflowed(const MetricsRow& row) { return row.skipped && row.find("loss_scale"); }

/// Saves weights and gradients before the optimizer step. The gradients keep their loss scale, which is saved too.
void record(const Job& job, const Mesh& mesh, Trainer& trainer, std::int64_t step, const ReadyStep& ready) {
  const fs::path folder = step_folder(job, step);
  fs::create_directories(folder);
  const std::vector<PieceKind> kinds = {{std::string(kWeightKind), [](const Chunk& chunk) { return chunk.master; }},
                                        {kGradientKind, [](const Chunk& chunk) { return chunk.gradient; }}};
  const CheckpointFile own = write_pieces(folder, mesh.rank(), list_pieces(trainer.executor().chunks(), kinds)).file;
  Checkpoint checkpoint{.position = trainer.position(), .loss_scale = trainer.loss_scale()};
  for (const Json& file : mesh.control.all_gather_object(Json::array({own.name, own.bytes, own.checksum}))) {
    checkpoint.files.push_back({file[0], file[1], file[2]});
  }
  if (mesh.rank() != 0) return;
  write_manifest(folder, checkpoint);
  replace_file(folder / kGroupsFile, json_line(group_line(step, ready.groups)), Durability::kCached);
}

/// Returns NaN if any element is NaN.
double max_abs(const Tensor& values) { return values.abs().max().item<double>(); }

void compare(const Job& job, const Mesh& mesh, const MetricsRow& recorded, VerifyResult& comparison,
             std::map<TensorId, Difference>& tensors) {
  const Checkpoint checkpoint = read_manifest(step_folder(job, recorded.step));
  Trainer trainer(job, mesh, checkpoint);
  StepStream stream(job.train, SampleOrder(job.train, job.recipe), checkpoint.position, job.plan.packing, 0);
  Step step = stream.next().value();
  trainer.drop_bad_samples(step);
  const Json groups = read_json(checkpoint.path / kGroupsFile);
  const MetricsRow row = trainer.forward_backward(step, trainer.source().repeat(step, groups_from(groups)));
  // GRPO's terms are about 1 in size, and nearly cancel.
  const double size = std::max(std::abs(row.loss), job.recipe.task == Task::kGrpo ? 1.0 : 0.0);
  comparison.loss.update(row.step, std::abs(recorded.loss - row.loss), size);
  const double grad_norm = row.find("grad_norm").value();
  comparison.grad_norm.update(row.step, std::abs(recorded.find("grad_norm").value() - grad_norm), grad_norm);

  const PieceReader pieces(checkpoint);
  const double scale = row.find("loss_scale").value_or(1);
  for (const Chunk* chunk : trainer.executor().chunks().trained()) {
    for (const ChunkSlot& slot : chunk->spec.contents) {
      const TensorSpec& tensor = job.plan.model.tensors[slot.tensor];
      const Tensor expected = part_of(chunk->gradient, slot.range).cpu();
      const Tensor found = pieces.read(kGradientKind, tensor, {0, tensor.elements()});
      Difference& worst = tensors.try_emplace(slot.tensor, Difference{.name = tensor.name}).first->second;
      worst.update(row.step, max_abs(found.sub(expected)) / scale, max_abs(expected) / scale);
    }
  }
}

}  // namespace

void record_steps(const Job& job, const Mesh& mesh, std::int64_t steps) {
  Trainer trainer(job, mesh, std::nullopt);
  const SampleOrder order(job.train, job.recipe);
  StepStream stream(job.train, order, {}, job.plan.packing, mesh.data.rank());
  TiedGroups tied;
  Json rows = Json::array();
  for (std::int64_t recorded = 0; recorded < steps;) {
    std::optional<Step> step = stream.next();
    if (!step || (trainer.loss_scale() && trainer.loss_scale()->cannot_recover())) break;
    trainer.drop_bad_samples(*step);
    if (step->packed.samples == 0) {
      trainer.skip(*step);
      continue;
    }
    const ReadyStep ready = trainer.prepare(*step);
    // Such a step has no gradient to compare.
    if (ready.all_groups_tie()) {
      tied.record_step(std::ssize(ready.groups), true);
      trainer.skip(*step);
      const bool is_last = tied.should_stop() || !order.next(step->samples.after);
      if (is_last && rows.empty()) throw SettingError("objective.rewards", explain_ties(ready.groups, tied.in_a_row));
      if (is_last) break;
      continue;
    }
    const MetricsRow row = trainer.forward_backward(*step, ready);
    rows.push_back(to_json(row));
    if (!overflowed(row)) {
      record(job, mesh, trainer, row.step, ready);
      ++recorded;
    }
    if (!row.skipped) trainer.optimizer_step(job.recipe.optimizer.lr);
    trainer.advance(*step, row);
  }
  synchronize(mesh.device);
  if (mesh.rank() == 0) replace_file(job.recipe.output / kRowsFile, json_document(rows), Durability::kCached);
}

void compare_steps(const Job& job, const Mesh& mesh) {
  VerifyResult comparison;
  std::map<TensorId, Difference> tensors;
  for (const Json& line : read_json(job.recipe.output / kRowsFile)) {
    const MetricsRow recorded = parse_metrics_row(json_line(line));
    ++(overflowed(recorded) ? comparison.skipped_steps : comparison.compared_steps);
    if (!overflowed(recorded)) compare(job, mesh, recorded, comparison, tensors);
  }
  for (auto& [tensor, difference] : tensors) comparison.tensors.push_back(std::move(difference));
  std::ranges::sort(comparison.tensors, std::greater(), &Difference::relative);
  replace_file(job.recipe.output / kVerifyResultFile, json_document(to_json(comparison)), Durability::kCached);
}

}  // namespace trainyard
