#include <map>

#include "kernels/cpu_kernels.h"
#include "kernels/fallback.h"
#include "kernels/gpu_kernels.h"
#include "kernels/self_test.h"

// Chooses the kernels for a device and dtype.

namespace trainyard {
namespace {

std::unique_ptr<Kernels> choose_for_gpu(const Tensor& operand) {
  std::unique_ptr<Kernels> fused;
  const bool works = passes_self_test("The fused kernels are off, so the model is slower and uses more memory.", [&] {
    fused = compile_gpu_kernels(operand.scalar_type());
    self_test_kernels(*fused, operand.options());
  });
  return works ? std::move(fused) : std::make_unique<Kernels>();
}

}  // namespace

const Kernels& kernels_for(const Tensor& operand) {
  static const std::unique_ptr<Kernels> kForCpu = make_cpu_kernels(widest_vector_unit());
  if (!backend_of(operand).is_gpu) return *kForCpu;
  // A process has one GPU, and computes on one thread.
  static std::map<at::ScalarType, std::unique_ptr<Kernels>> chosen;
  std::unique_ptr<Kernels>& kernels = chosen[operand.scalar_type()];
  if (!kernels) kernels = choose_for_gpu(operand);
  return *kernels;
}

}  // namespace trainyard
