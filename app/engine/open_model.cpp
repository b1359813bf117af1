#include "open_model.h"

#include <algorithm>

#include "base/error.h"
#include "base/format.h"
#include "checkpoint/weight_source.h"
#include "device/memory.h"
#include "failure.h"
#include "job/model_hardware.h"
#include "parallel/rendezvous.h"
#include "plan/generation.h"
#include "recipe/settings.h"
#include "saved_model/named_model.h"
#include "system/gpu_support.h"
#include "system/telemetry.h"

namespace trainyard::engine {
namespace {

/// Inference ignores the run's parallel layout and GPUs. `stored` is the dtype of the model's files.
RankDevice choose_device(SavedModel& model, at::ScalarType stored, const Arguments& arguments, ProgressLine& line) {
  Recipe& recipe = model.recipe;
  const std::string& device = arguments.device;
  const Hardware hardware = Hardware::detect();
  const std::vector<std::int64_t> gpus = default_gpus(hardware);
  const bool on_gpu = device == "auto" ? !gpus.empty() : device != "cpu";
  recipe.parallel = {.device = on_gpu ? DeviceType::kCuda : DeviceType::kCpu, .ranks = 1};
  if (gpus.empty() && device != "cpu" && !hardware.gpus.empty()) {
    const Incompatibility problem =
        driver_incompatibility(hardware) ? *driver_incompatibility(hardware) : *gpu_incompatibility(hardware, 0);
    if (on_gpu) throw SettingError("--device", problem.cause + " " + problem.remedy);
    line.notice(problem.cause + " The CPU is used.");
  }
  if (on_gpu && gpus.empty()) throw SettingError("--device", hardware.no_gpu_reason + " Use cpu.");
  if (on_gpu) {
    // Picks the least busy GPU, since a run may be training on the others.
    recipe.parallel.devices = {
        std::ranges::min(gpus, {}, [&](std::int64_t gpu) { return hardware.gpus[gpu].busy_bytes; })};
  }
  // On the CPU a plain model's weights are not rounded, so an fp32 export answers as its run does.
  if (recipe.train.precision == Precision::kAuto && !on_gpu && stored != at::kBFloat16) {
    recipe.train.precision = Precision::kFp32;
  }
  if (recipe.train.precision != Precision::kFp32 || arguments.precision != "auto") {
    set_setting(recipe, "train.precision", arguments.precision, {});
  }
  try {
    resolve_for_model(recipe, model.source.spec, hardware);
  } catch (const SettingError& error) {
    throw SettingError("--precision", error.problem());
  }
  RankDevice chosen = rank_device_for(recipe, hardware);
  // The KV cache may fill this memory, and a run may be training beside it.
  if (const std::int64_t available = available_memory_bytes(); !on_gpu && available > 0) {
    chosen.bytes = std::min(chosen.bytes, available);
  }
  return chosen;
}

}  // namespace

SavedModel open_model(const Arguments& arguments, ProgressLine& line) {
  const RunModelOptions options{.from = arguments.from,
                                .untrained = arguments.base,
                                .base_model = arguments.base_model,
                                .adapter_alone = arguments.format == "peft"};
  SavedModel model = open_named_model(arguments.subject, options, line.sink());
  for (const std::string& notice : model.notices) line.notice(notice);
  return model;
}

void with_executor(SavedModel& model, const Arguments& arguments, ProgressLine& line,
                   const std::function<void(Executor&)>& use) try {
  const RankEnv single_process{.threads = RankEnv::from_environment().threads};
  prepare_host(single_process.threads);
  const WeightSource weights(model.recipe, model.source, model.checkpoint, line.sink());
  line.clear();

  const RankDevice device = choose_device(model, weights(0, {0, 1}).scalar_type(), arguments, line);
  const Mesh mesh = Rendezvous(single_process).init_mesh(model.recipe.parallel);
  Plan plan = make_inference_plan(model.source.spec, model.recipe.train.precision, device);
  if (arguments.batch_size > 0) fill_memory_with_generation(plan, arguments.batch_size);
  Executor executor(plan, mesh);
  executor.chunks().load(std::cref(weights));
  // A chat may last for hours, and must not block checkpoint rotation.
  if (model.checkpoint) unlock_checkpoint(*model.checkpoint);
  use(executor);
} catch (const c10::Error& error) {
  if (!is_out_of_memory(error) || model.recipe.parallel.device != DeviceType::kCuda) throw;
  throw TypedError(ErrorKind::kOutOfMemory,
                   rank_error_info(error, {}).message + " End the programs that hold the GPU, or use --device cpu.");
}

}  // namespace trainyard::engine
