#include <map>

#include "ops/kernels/card.h"
#include "ops/kernels/fallback.h"
#include "ops/kernels/processor.h"
#include "ops/kernels/trial.h"

namespace trainyard {
namespace {

std::unique_ptr<Kernels> choose_for_card(const Tensor& operand) {
  std::unique_ptr<Kernels> fused;
  const bool works = passes_trial("The fused kernels are off, so this is slower and takes more memory.", [&] {
    fused = compile_card_kernels(operand.scalar_type());
    try_kernels(*fused, operand.options());
  });
  return works ? std::move(fused) : std::make_unique<Kernels>();
}

}  // namespace

const Kernels& kernels_for(const Tensor& operand) {
  static const std::unique_ptr<Kernels> kForProcessor = make_processor_kernels(widest_vector_unit());
  if (!backend_of(operand).is_gpu) return *kForProcessor;
  // A process has one card, and computes on one thread.
  static std::map<at::ScalarType, std::unique_ptr<Kernels>> chosen;
  std::unique_ptr<Kernels>& kernels = chosen[operand.scalar_type()];
  if (!kernels) kernels = choose_for_card(operand);
  return *kernels;
}

}  // namespace trainyard
