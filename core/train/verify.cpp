#include "train/verify.h"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <map>

#include "checkpoint/pieces.h"
#include "diagnostics/verify_result.h"
#include "run/checkpoints/manifest.h"
#include "run/tails.h"
#include "train/learner.h"

namespace trainyard {
namespace {

constexpr const char* kGradientKind = "gradient";
/// The layout's metrics row of every step that it took.
constexpr const char* kRowsFile = "rows.json";

fs::path step_folder(const Job& job, std::int64_t step) { return job.recipe.output / fmt::format("step_{}", step); }

/// Elsewhere a gradient that is not finite is a fault, which the comparison must see.
bool overflowed(const MetricsRow& row) { return row.skipped && row.loss_scale; }

/// Between measuring the step and applying it. The gradients keep their loss scale, which the checkpoint holds.
void record(const Job& job, const Mesh& mesh, Learner& learner, std::int64_t step) {
  const fs::path folder = step_folder(job, step);
  fs::create_directories(folder);
  const std::vector<PieceKind> kinds = {{std::string(kWeightKind), [](const Chunk& chunk) { return chunk.master; }},
                                        {kGradientKind, [](const Chunk& chunk) { return chunk.gradient; }}};
  const CheckpointFile own = write_pieces(folder, mesh.rank(), list_pieces(learner.executor(), kinds)).file;
  Checkpoint checkpoint{.position = learner.position(), .loss_scale = learner.loss_scale()};
  for (const Json& file : mesh.control.exchange(Json::array({own.name, own.bytes, own.checksum}))) {
    checkpoint.files.push_back({file[0], file[1], file[2]});
  }
  if (mesh.rank() == 0) write_manifest(folder, checkpoint);
}

/// NaN if any element is.
double largest_in(const Tensor& values) { return values.abs().max().item<double>(); }

void compare(const Job& job, const Mesh& mesh, const MetricsRow& recorded, Verdict& verdict,
             std::map<TensorId, Difference>& tensors) {
  const Checkpoint checkpoint = read_manifest(step_folder(job, recorded.step));
  Learner learner(job, mesh, checkpoint);
  StepStream stream(job.train, SampleOrder(job.train, job.recipe), checkpoint.position, learner.packing(), 0);
  Step step = stream.next().value();
  learner.leave_out_failures(step);
  const MetricsRow row = learner.measure(step);
  verdict.loss.note(row.step, std::abs(recorded.loss - row.loss), std::abs(row.loss));
  verdict.grad_norm.note(row.step, std::abs(*recorded.grad_norm - *row.grad_norm), *row.grad_norm);

  const PieceReader pieces(checkpoint);
  const double scale = row.loss_scale.value_or(1);
  for (const Chunk* chunk : learner.executor().chunks().trained()) {
    for (const ChunkSlot& slot : chunk->spec.contents) {
      const TensorSpec& tensor = job.plan.model.tensors[slot.tensor];
      const Tensor expected = part_of(chunk->gradient, slot.range).cpu();
      const Tensor found = pieces.read(kGradientKind, tensor, {0, tensor.elements()});
      Difference& worst = tensors.try_emplace(slot.tensor, Difference{.name = tensor.name}).first->second;
      worst.note(row.step, largest_in(found.sub(expected)) / scale, largest_in(expected) / scale);
    }
  }
}

}  // namespace

void record_steps(const Job& job, const Mesh& mesh, std::int64_t steps) {
  Learner learner(job, mesh, std::nullopt);
  StepStream stream(job.train, SampleOrder(job.train, job.recipe), {}, learner.packing(), mesh.data.rank());
  Json rows = Json::array();
  for (std::int64_t recorded = 0; recorded < steps;) {
    std::optional<Step> step = stream.next();
    if (!step || (learner.loss_scale() && learner.loss_scale()->is_hopeless())) break;
    learner.leave_out_failures(*step);
    if (step->packed.supervised_tokens == 0) {
      learner.leave_out(*step, 0);
      continue;
    }
    const MetricsRow row = learner.measure(*step);
    rows.push_back(to_json(row));
    if (!overflowed(row)) {
      record(job, mesh, learner, row.step);
      ++recorded;
    }
    learner.apply(*step, row, job.recipe.optimizer.lr);
  }
  synchronize(mesh.device);
  if (mesh.rank() == 0) replace_file(job.recipe.output / kRowsFile, json_document(rows), Durability::kCached);
}

void compare_steps(const Job& job, const Mesh& mesh) {
  Verdict verdict;
  std::map<TensorId, Difference> tensors;
  for (const Json& line : read_json(job.recipe.output / kRowsFile)) {
    const MetricsRow recorded = parse_metrics_row(json_line(line));
    ++(overflowed(recorded) ? verdict.skipped_steps : verdict.compared_steps);
    if (!overflowed(recorded)) compare(job, mesh, recorded, verdict, tensors);
  }
  for (auto& [tensor, difference] : tensors) verdict.tensors.push_back(std::move(difference));
  std::ranges::sort(verdict.tensors, std::greater(), &Difference::relative);
  replace_file(job.recipe.output / kVerdictFile, json_document(to_json(verdict)), Durability::kCached);
}

}  // namespace trainyard
