#include <iostream>
#include <map>
#include <stdexcept>

#include "ops/kernels/card.h"
#include "ops/kernels/processor.h"
#include "ops/kernels/trial.h"

namespace trainyard {
namespace {

std::unique_ptr<Kernels> choose_for_card(const Tensor& operand) {
  try {
    std::unique_ptr<Kernels> fused = compile_card_kernels(operand.scalar_type());
    try_kernels(*fused, operand.options());
    return fused;
  } catch (const std::runtime_error& error) {
    // LibTorch's own errors, such as a full card, are not of this type, and end the step as any other would.
    std::cerr << "warning: The fused kernels are off, so this is slower and takes more memory. " << error.what()
              << "\n";
    return std::make_unique<Kernels>();
  }
}

}  // namespace

const Kernels& kernels_for(const Tensor& operand) {
  static const std::unique_ptr<Kernels> kForProcessor = make_processor_kernels(widest_vector_unit());
  if (!operand.is_cuda()) return *kForProcessor;
  // A process has one card, and computes on one thread.
  static std::map<at::ScalarType, std::unique_ptr<Kernels>> chosen;
  std::unique_ptr<Kernels>& kernels = chosen[operand.scalar_type()];
  if (!kernels) kernels = choose_for_card(operand);
  return *kernels;
}

}  // namespace trainyard
