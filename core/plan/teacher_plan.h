#pragma once

#include <cstdint>
#include <memory>

#include "plan/plan.h"

// The plan of a frozen teacher, and the memory that it takes on its student's ranks.

namespace trainyard {

/// Where a teacher's weights are. Each layout needs less device memory than the one before it, and is slower.
enum class TeacherLayout : std::uint8_t { kReplicated, kSharded, kOffloaded };

/// Returns a replicated teacher for the plan of `student`. Throws SettingError if it has too few blocks for the stages.
std::shared_ptr<const Plan> make_teacher_plan(const Plan& student, const ModelSpec& teacher, ParallelSettings parallel);

TeacherLayout layout_of(const Plan& teacher);
std::shared_ptr<const Plan> with_layout(const Plan& teacher, TeacherLayout layout);

/// Returns the layout that treats a teacher's weights as the student's are treated.
TeacherLayout layout_like(const Plan& student);

/// Returns what the plan's teacher, if any, holds between steps, in `teacher` and `host`.
MemoryEstimate teacher_bytes(const Plan& plan, std::size_t stage);

/// Returns the bytes of the teacher's hidden states that a stage keeps for a rank's `share`. 0 without a teacher.
std::int64_t teacher_hidden_bytes(const Plan& plan, std::size_t stage, const Load& share);

}  // namespace trainyard
