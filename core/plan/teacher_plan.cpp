#include "plan/teacher_plan.h"

#include <fmt/format.h>

#include "base/error.h"
#include "plan/lay_out.h"
#include "plan/offload.h"

namespace trainyard {
namespace {

std::int64_t hidden_row_bytes(const Plan& teacher) {
  return teacher.model.decoder().hidden_size * element_bytes(teacher.precision);
}

}  // namespace

std::shared_ptr<const Plan> make_teacher_plan(const Plan& student, const ModelSpec& teacher,
                                              ParallelSettings parallel) {
  if (parallel.stages() > std::ssize(teacher.blocks)) {
    throw SettingError("objective.teacher",
                       fmt::format("Each pipeline stage needs one of the teacher's blocks, and it has {0}. Set "
                                   "parallel.pipeline to {0} or fewer.",
                                   teacher.blocks.size()));
  }
  // These count the student's blocks.
  parallel.stage_blocks.clear();
  Plan plan = lay_out_frozen(teacher, student.precision, student.device, parallel);
  for (const TensorSpec& tensor : teacher.tensors) plan.parameters += tensor.elements();
  return std::make_shared<const Plan>(std::move(plan));
}

TeacherLayout layout_of(const Plan& teacher) {
  if (teacher.placement != Placement::kDevice) return TeacherLayout::kOffloaded;
  return teacher.sharding.weights ? TeacherLayout::kSharded : TeacherLayout::kReplicated;
}

std::shared_ptr<const Plan> with_layout(const Plan& teacher, TeacherLayout layout) {
  Plan plan = teacher;
  plan.zero = layout == TeacherLayout::kReplicated ? 0 : 3;
  // Frozen weights need no budget: they are offloaded entirely or not at all.
  plan.placement = layout == TeacherLayout::kOffloaded ? Placement::kCpu : Placement::kDevice;
  plan.sharding = Sharding::for_stage(plan.zero, plan.sharding.ranks, plan.placement);
  return std::make_shared<const Plan>(std::move(plan));
}

TeacherLayout layout_like(const Plan& student) {
  return student.sharding.weights ? layout_of(student) : TeacherLayout::kReplicated;
}

MemoryEstimate teacher_bytes(const Plan& plan, std::size_t stage) {
  if (!plan.teacher) return {};
  const Plan& teacher = *plan.teacher;
  const MemoryEstimate resident = resident_bytes(teacher, make_offload_plan(teacher, stage, 0));
  // The student's loss needs the head after the teacher's own pass has released it.
  const bool copies_head = teacher.sharding.weights && stage + 1 == teacher.stages.size();
  const std::int64_t head = copies_head ? teacher.model.decoder().vocab_size * hidden_row_bytes(teacher) : 0;
  return {.host = resident.host, .teacher = resident.weights + head};
}

std::int64_t teacher_hidden_bytes(const Plan& plan, std::size_t stage, const Load& share) {
  return plan.teacher && stage + 1 == plan.stages.size() ? share.loss_rows * hidden_row_bytes(*plan.teacher) : 0;
}

}  // namespace trainyard
