#include "train/start_checks.h"

#include <ATen/ops/empty.h>
#include <fmt/format.h>

#include <algorithm>

#include "base/error.h"
#include "device/memory.h"
#include "kernels/experts.h"
#include "kernels/fallback.h"
#include "kernels/gpu_attention.h"
#include "kernels/self_test.h"
#include "model/parts/part.h"
#include "nn/batch.h"
#include "parallel/link_check.h"
#include "parallel/rendezvous.h"
#include "plan/teacher_plan.h"

namespace trainyard {
namespace {

/// No setting makes `work` need less memory, so running out of it here is final: a restart would not help.
template <typename Work>
auto before_loading(const Work& work) try {
  return work();
} catch (const c10::Error& error) {
  if (!is_out_of_memory(error)) throw;
  throw FinalError(fmt::format(
      "The GPU is full before the model is loaded. End the programs that hold its memory, which nvidia-smi lists, and "
      "resume. {}",
      error.what_without_backtrace()));
}

void check_model_kernels(const Plan& plan, const at::TensorOptions& options) {
  if (!parts_of<ExpertsSpec>(plan.model).empty()) expert_kernels_for(at::empty({0}, options));
  const auto empty_qkv = [&](std::int64_t heads, std::int64_t num_kv_heads, std::int64_t head_dim) {
    return at::empty({0, heads + 2 * num_kv_heads, head_dim}, options);
  };
  for (const AttentionSpec* attention : parts_of<AttentionSpec>(plan.model)) {
    const AttentionPart& part = attention->part;
    const Tensor qkv = empty_qkv(part.num_heads, part.num_kv_heads, part.head_dim);
    const AttentionFeatures features{part.softcap > 0, part.has_sinks};
    check_gpu_attention(qkv, part.num_kv_heads, features);
    if (plan.generation.sequences > 0) check_gpu_cached_attention(qkv, part.num_kv_heads, features);
  }
  if (const AudioSpec* audio = plan.model.audio()) {
    const std::int64_t heads = audio->encoder.num_heads;
    check_gpu_attention(empty_qkv(heads, heads, audio->encoder.hidden_size / heads), heads, {});
  }
}

void check_own_kernels(const Plan& plan, at::Device device) {
  const auto options = at::TensorOptions(device).dtype(scalar_type(plan.precision));
  try {
    self_test_matmuls(options);
  } catch (const std::runtime_error& error) {
    throw FinalError(
        fmt::format("GPU {} computes wrong results. {} {}", +device.index(), error.what(), kGpuFailureAdvice));
  }
  // A chunk that is stored in fp32 is updated by the fp32 kernels.
  for (const ChunkSpec& chunk : plan.chunks) {
    if (chunk.trained) kernels_for(at::empty({0}, options.dtype(scalar_type(chunk.precision))));
  }
  kernels_for(at::empty({0}, options));
  check_model_kernels(plan, options);
  if (plan.teacher) check_model_kernels(*plan.teacher, options);
}

/// The limits decide the passes of a pipeline, and with the working bytes, which chunks stay gathered.
void agree_on_generation(Plan& plan, const Group& control) {
  std::vector<std::int64_t*> numbers = {&plan.generation.sequences, &plan.generation.cache_tokens,
                                        &plan.generation.pass_tokens, &plan.generation.gathered_bytes};
  for (StageMemory& stage : plan.memory) numbers.push_back(&stage.working_bytes);
  Json own = Json::array();
  for (const std::int64_t* number : numbers) own.push_back(*number);
  for (const Json& other : control.all_gather_object(own)) {
    for (std::size_t i = 0; i < std::min(numbers.size(), other.size()); ++i) {
      *numbers[i] = std::min<std::int64_t>(*numbers[i], other[i]);
    }
  }
}

}  // namespace

void agree_on_plan(Plan& plan, const Group& control) {
  for (const Json& other : control.all_gather_object({plan.packing.tokens, plan.reducing_bytes, plan.recomputed})) {
    plan.packing.tokens = std::min<std::int64_t>(plan.packing.tokens, other[0]);
    plan.reducing_bytes = std::min<std::int64_t>(plan.reducing_bytes, other[1]);
    for (std::size_t block = 0; block < std::min(plan.recomputed.size(), other[2].size()); ++block) {
      if (other[2][block] == true) plan.recomputed[block] = true;
    }
  }
  agree_on_generation(plan, control);
  if (!plan.teacher) return;
  for (const Json& other : control.all_gather_object(layout_of(*plan.teacher))) {
    if (const auto layout = other.get<TeacherLayout>(); layout > layout_of(*plan.teacher)) {
      plan.teacher = with_layout(*plan.teacher, layout);
    }
  }
}

Mesh connect_ranks(const Rendezvous& rendezvous, const ParallelSettings& parallel, const Plan& plan) {
  return before_loading([&] { return init_checked_mesh(rendezvous, parallel, plan.embedding_stage()); });
}

std::vector<std::string> check_kernels(const Plan& plan, const Mesh& mesh) {
  if (!backend_of(mesh.device).is_gpu) return {};
  before_loading([&] { check_own_kernels(plan, mesh.device); });
  std::vector<std::string> notices;
  for (const Json& of_rank : mesh.control.all_gather_object(take_self_test_warnings())) {
    for (const Json& notice : of_rank) {
      if (std::ranges::count(notices, notice.get<std::string>()) == 0) notices.push_back(notice);
    }
  }
  return notices;
}

}  // namespace trainyard
