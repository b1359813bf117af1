#include "train/memory_budget.h"

#include <algorithm>
#include <numeric>

#include "device/memory.h"
#include "plan/memory.h"
#include "plan/teacher_plan.h"

namespace trainyard {
namespace {

/// Returns the smallest budget among this stage's ranks. The budget decides their all-gathers, so they must agree.
std::int64_t agree_on_budget(std::int64_t own, const Mesh& mesh) {
  std::int64_t smallest = own;
  for (const Json& other : mesh.control.all_gather_object({{"stage", mesh.stage()}, {"budget", own}})) {
    if (other["stage"] == mesh.stage()) smallest = std::min(smallest, other["budget"].get<std::int64_t>());
  }
  return smallest;
}

}  // namespace

void prefault_planned_memory(const Job& job, const Mesh& mesh) {
  if (backend_of(mesh.device).is_gpu) return;
  const MemoryEstimate& planned = job.plan.memory[mesh.stage()].peak;
  // The plan of these tasks is only an upper bound, since prefixes are shared and completions may end early.
  const bool is_bound = row_kind(job.recipe.task) == RowKind::kPairs || job.recipe.task == Task::kGrpo;
  prefault_host_memory(planned.host + (is_bound ? planned.states() : planned.total() - planned.runtime));
}

std::int64_t initial_budget(const Plan& plan, const Mesh& mesh) {
  return plan.placement == Placement::kConst ? agree_on_budget(plan.memory[mesh.stage()].budget, mesh) : 0;
}

void place_chunks_after_step(const Job& job, const PackedStep& packed, Executor& executor) {
  const Plan& plan = job.plan;
  const Mesh& mesh = executor.mesh();
  Chunks& chunks = executor.chunks();
  std::vector<Load> loads;
  loads.reserve(packed.micro_batches.size());
  for (const MicroBatch& batch : packed.micro_batches) {
    loads.push_back({std::reduce(batch.lengths.begin(), batch.lengths.end()), std::ssize(batch.targets), 0,
                     std::ssize(batch.lengths)});
    for (const std::int64_t index : batch.samples) loads.back().frames += job.train.frames(index);
  }
  // The first step is seldom the largest, so add the planner's estimate of the difference.
  const std::int64_t headroom =
      plan.memory[mesh.stage()].working_bytes - estimate_memory(plan, chunks.offload_plan(), loads).working_bytes;
  // Both estimates count the teacher's hidden states for the largest step or validation chunk, which may yet come.
  const Load& most_taught = std::ranges::max(plan.step_share, plan.validation_share, {}, &Load::loss_rows);
  const std::int64_t measured = peak_tensor_bytes(mesh.device) - chunks.usage().device_bytes -
                                teacher_bytes(plan, mesh.stage()).teacher +
                                teacher_hidden_bytes(plan, mesh.stage(), most_taught);
  std::int64_t working = measured + std::max<std::int64_t>(0, headroom);
  // The loads count shared prefixes in full, so the first step's peak says little about a step that shares less.
  if (!is_supervised(job.recipe.task)) working = std::max(working, plan.memory[mesh.stage()].working_bytes);
  const std::int64_t budget = chunk_budget(working, plan, mesh.stage(), job.recipe.parallel);
  chunks.move_to(make_offload_plan(plan, mesh.stage(), agree_on_budget(budget, mesh)));
  trim_host_memory();
}

Json memory_report(Executor& executor, std::int64_t snapshot_bytes) {
  const Mesh& mesh = executor.mesh();
  const ChunkUsage usage = executor.chunks().usage();
  const MemoryEstimate& planned = executor.plan().memory[mesh.stage()].peak;
  // On the CPU, offloaded state is in the same memory as everything else.
  const std::int64_t estimated = planned.total() + (backend_of(mesh.device).is_gpu ? 0 : planned.host);
  return mesh.control.all_gather_object({{"estimated_bytes", estimated},
                                         {"peak_bytes", peak_bytes(mesh.device)},
                                         {"estimated_tensor_bytes", planned.tensors()},
                                         {"peak_tensor_bytes", peak_tensor_bytes(mesh.device)},
                                         {"teacher_bytes", planned.teacher},
                                         {"peak_state_bytes", usage.peak_device_bytes},
                                         {"peak_host_bytes", usage.peak_host_bytes},
                                         {"snapshot_bytes", snapshot_bytes},
                                         {"gathered_bytes", usage.gathered_bytes},
                                         {"evictions", executor.evictions()}});
}

}  // namespace trainyard
