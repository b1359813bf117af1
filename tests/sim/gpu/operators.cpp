// Wraps the CUDA implementation of every ATen operator. That runs first, for its checks, allocations and launches. The
// CPU's implementation then gives the values, computing in fp32 and rounding once, as the GPU's kernels do.

#include <ATen/core/LegacyTypeDispatch.h>
#include <ATen/core/dispatch/Dispatcher.h>
#include <ATen/ops/from_blob.h>
#include <torch/library.h>

#include <algorithm>
#include <utility>

#include "attention.h"
#include "streams.h"

namespace sim {
namespace {

using at::Tensor;
using c10::IValue;
using Stack = std::vector<IValue>;

bool is_on_gpu(const Tensor& tensor) { return tensor.defined() && tensor.is_cuda(); }

bool is_written(const c10::Argument& argument) {
  return argument.alias_info() != nullptr && argument.alias_info()->isWrite();
}

/// A tensor, or those of a list.
std::vector<Tensor> tensors_in(const IValue& value) {
  if (value.isTensor()) return {value.toTensor()};
  std::vector<Tensor> tensors;
  if (!value.isList()) return tensors;
  for (const IValue& item : value.toListRef()) {
    if (item.isTensor()) tensors.push_back(item.toTensor());
  }
  return tensors;
}

void add_accesses(std::vector<Access>& accesses, const IValue& value, bool writes) {
  for (const Tensor& tensor : tensors_in(value)) {
    if (!is_on_gpu(tensor) || tensor.numel() == 0) continue;
    // From its first element to its last, with any gaps.
    std::int64_t elements = 1;
    for (std::int64_t i = 0; i < tensor.dim(); ++i) elements += (tensor.size(i) - 1) * tensor.stride(i);
    accesses.push_back({tensor.const_data_ptr(), static_cast<std::size_t>(elements * tensor.element_size()), writes});
  }
}

Tensor values_of(const Tensor& tensor) {
  return at::from_blob(values_at(tensor.const_data_ptr()), tensor.sizes(), tensor.strides(),
                       tensor.options().device(at::kCPU));
}

IValue for_cpu(const IValue& value) {
  if (value.isTensor() && is_on_gpu(value.toTensor())) {
    const Tensor values = values_of(value.toTensor());
    return at::isReducedFloatingType(values.scalar_type()) ? values.to(at::kFloat) : values;
  }
  if (value.isList()) {
    c10::impl::GenericList items(value.toList().elementType());
    for (const IValue& item : value.toListRef()) items.push_back(for_cpu(item));
    return items;
  }
  if (value.isDevice()) return at::Device(at::kCPU);
  return value.isGenerator() ? IValue() : value;
}

void store(const IValue& on_gpu, const IValue& on_cpu) {
  const std::vector<Tensor> targets = tensors_in(on_gpu);
  const std::vector<Tensor> sources = tensors_in(on_cpu);
  for (std::size_t i = 0; i < targets.size(); ++i) {
    if (!is_on_gpu(targets[i]) || !sources.at(i).defined()) continue;
    if (targets[i].numel() != sources[i].numel()) fail("an operator whose shape depends on values is not simulated");
    const Tensor target = values_of(targets[i]);
    if (target.const_data_ptr() != sources[i].const_data_ptr()) target.copy_(sources[i].reshape(target.sizes()));
  }
}

/// The results, of which there may be fewer than the operator has.
Stack compute(const c10::OperatorHandle& op, const Stack& on_cpu) {
  const Arguments given{op.schema(), on_cpu};
  if (is_attention(op.schema())) return attention_values(given);
  // Matmuls with 16-bit operands and an fp32 result exist only for CUDA.
  if (!given["out_dtype"].isNone()) {
    const Tensor self = given.tensor("self");
    if (given["mat1"].isNone()) return {self.matmul(given.tensor("mat2"))};
    return {
        self.addmm(given.tensor("mat1"), given.tensor("mat2"), given["beta"].toScalar(), given["alpha"].toScalar())};
  }
  Stack stack = on_cpu;
  if (const auto place = op.schema().argumentIndexWithName("half_to_float")) stack[*place] = false;
  for (const char* name : {"dtype", "input_dtype"}) {
    if (const IValue type = given[name]; type.isInt() && at::isReducedFloatingType(type.toScalarType())) {
      stack[*op.schema().argumentIndexWithName(name)] = at::kFloat;
    }
  }
  op.callBoxed(stack);
  return stack;
}

void give_values(const c10::OperatorHandle& op, const Stack& arguments, std::span<IValue> results) {
  const at::AutoDispatchBelowADInplaceOrView below_autograd;
  Stack on_cpu;
  std::ranges::transform(arguments, std::back_inserter(on_cpu), for_cpu);
  const Stack computed = compute(op, on_cpu);
  for (std::size_t i = 0; i < arguments.size(); ++i) {
    if (is_written(op.schema().arguments()[i])) store(arguments[i], on_cpu[i]);
  }
  for (std::size_t i = 0; i < computed.size(); ++i) {
    if (!results[i].isTensor() && !results[i].isList()) results[i] = computed[i];
    // What an operator returns of its arguments is stored already, unless the operator was computed by hand.
    if (!is_written(op.schema().returns()[i]) || op.schema().overload_name() == "dtype_out")
      store(results[i], computed[i]);
  }
}

class Wrapper final : public c10::OperatorKernel {
 public:
  explicit Wrapper(const c10::OperatorHandle& op)
      : real_(op.getComputedKernelForDispatchKey(c10::DispatchKey::CUDA)),
        is_copy_(op.schema().name() == "aten::copy_"),
        skipping_fault_("skipped:" + op.schema().name()) {}

  void operator()(const c10::OperatorHandle& op, c10::DispatchKeySet keys, Stack* stack) const {
    const c10::FunctionSchema& schema = op.schema();
    const Stack arguments(stack->end() - std::ssize(schema.arguments()), stack->end());
    // A copy to or from the host comes down to cudaMemcpyAsync, which moves the values itself.
    const bool crosses = is_copy_ && arguments[0].toTensor().is_cuda() != arguments[1].toTensor().is_cuda();
    if (Operator::current() != nullptr || crosses) {
      real_.callBoxed(op, keys, stack);
      return;
    }
    std::vector<Access> accesses;
    for (std::size_t i = 0; i < arguments.size(); ++i) {
      add_accesses(accesses, arguments[i], is_written(schema.arguments()[i]));
    }
    Operator running(schema.name(), std::exchange(accesses, {}));
    real_.callBoxed(op, keys, stack);
    if (!running.has_launched()) return;

    const std::span results = std::span(*stack).last(schema.returns().size());
    for (std::size_t i = 0; i < results.size(); ++i) {
      if (!is_written(schema.returns()[i])) add_accesses(accesses, results[i], true);
    }
    const bool attends = is_attention(schema);
    running.finish(accesses, attends ? attention_flops({schema, arguments}) : 0,
                   attends && arguments.front().toTensor().scalar_type() == at::kFloat);
    if (machine().has_values && !has_fault(skipping_fault_)) give_values(op, arguments, results);
  }

 private:
  c10::SafeKernelFunction real_;
  bool is_copy_;
  std::string skipping_fault_;
};

/// Whether the operator launches kernels itself, and does not just call others or make a view.
bool needs_wrapper(const c10::OperatorHandle& op) {
  const std::string& name = op.schema().name();
  if (name == "aten::copy_") return true;
  if (!name.starts_with("aten::") || !op.hasKernelForDispatchKey(c10::DispatchKey::CUDA)) return false;
  if (name == "aten::_local_scalar_dense" || name.starts_with("aten::_scaled_dot_product")) return false;
  return std::ranges::none_of(op.schema().returns(), [](const c10::Argument& result) {
    return result.alias_info() != nullptr && !is_written(result);
  });
}

/// LibTorch warns of every kernel that is replaced.
class Silence final : public c10::WarningHandler {
  void process(const c10::Warning& /*warning*/) override {}
};

[[gnu::constructor]] void wrap_operators() {
  Silence silence;
  const c10::WarningUtils::WarningHandlerGuard quiet(&silence);
  c10::Dispatcher& dispatcher = c10::Dispatcher::singleton();
  auto& library = *new torch::Library(torch::Library::IMPL, "aten", c10::DispatchKey::CUDA, __FILE__, __LINE__);
  for (const c10::OperatorName& name : dispatcher.getAllOpNames()) {
    const std::optional<c10::OperatorHandle> op = dispatcher.findSchema(name);
    if (!op || !needs_wrapper(*op)) continue;
    library.impl(c10::toString(name).c_str(), torch::CppFunction::makeFromBoxedFunctor(std::make_unique<Wrapper>(*op)));
  }
  replace_cudnn_attention();
}

}  // namespace
}  // namespace sim
