#pragma once

#include <c10/util/ArrayRef.h>
#include <c10/util/FunctionRef.h>

#include <memory>
#include <optional>
#include <vector>

#include "base/nf4_layout.h"
#include "device/device.h"
#include "kernels/expert_maths.h"
#include "system/cpu_features.h"

// The kernels of a mixture of experts, outside autograd. Each of a token's chosen experts is a row, and the rows are
// sorted by expert. No sum uses atomics, so results are deterministic.

namespace trainyard {

using element::Gating;

/// The rows that are computed together: one expert's, or on a GPU those of all experts.
struct ExpertGroup {
  std::int64_t expert = 0;
  std::int64_t first_row = 0;
  std::int64_t rows = 0;
  Tensor bounds;  ///< For all experts: each one's first row and then the end, which only the GPU knows.

  [[nodiscard]] Tensor rows_of(const Tensor& all) const { return all.narrow(0, first_row, rows); }
};

struct Routing {
  Tensor choices;  ///< Each row's index in the flattened [tokens, top_k].
  Tensor tokens;   ///< Each row's token.
  Tensor rows;     ///< [tokens, top_k]: each choice's row.
  std::vector<ExpertGroup> groups;
};

/// One matrix per expert.
struct StackedMatrices {
  Tensor values;           ///< Contiguous [experts, lines, width] in any dtype, or [experts, blocks, words].
  std::int64_t width = 0;  ///< Of a matrix as it is stored.
  std::optional<BlockFormat> format;
  bool transposed = false;

  static StackedMatrices of(const Tensor& plain) { return {plain, plain.size(2)}; }
  [[nodiscard]] StackedMatrices t() const { return {values, width, format, !transposed}; }
};

/// Each row of `a` times its own expert's matrix.
struct GroupedProduct {
  Tensor a;
  StackedMatrices b;
};

/// This class is the reference implementation, for any device, with one host sync in route(). Subclasses provide fused
/// kernels. All tensors are contiguous, and those beside a group hold only that group's rows.
class ExpertKernels {
 public:
  virtual ~ExpertKernels() = default;

  /// `chosen` is [tokens, top_k].
  [[nodiscard]] Routing route(const Tensor& chosen, std::int64_t experts) const;

  /// `work` may run on several threads at once.
  virtual void for_each_group(const Routing& routing, c10::function_ref<void(const ExpertGroup&)> work) const;

  /// out = scale·Σ products, rounded once. There are up to three, and only the first may be quantized.
  virtual void matmul(const ExpertGroup& group, const Tensor& out, c10::ArrayRef<GroupedProduct> products,
                      double scale) const;
  /// Adds aᵀ·b over each expert's rows to that expert's matrix in `gradient`, which is fp32.
  virtual void add_weight_gradient(const ExpertGroup& group, const Tensor& gradient, const Tensor& a,
                                   const Tensor& b) const;

  /// Returns each row's activation times its fp32 weight.
  [[nodiscard]] virtual Tensor activate(const Tensor& gate_up, const Tensor& weights, const Gating& gating) const;
  /// Works in place: `gate_up` becomes its gradient, and `hidden` turns from the gradient of activate()'s result into
  /// that result. Writes the weights' gradient to `d_weights`.
  virtual void activate_backward(const Tensor& hidden, const Tensor& gate_up, const Tensor& weights,
                                 const Tensor& d_weights, const Gating& gating) const;

  /// Returns the sum of each token's rows.
  [[nodiscard]] virtual Tensor combine(const Tensor& values, const Routing& routing) const;

 protected:
  [[nodiscard]] virtual std::vector<ExpertGroup> groups_of(const Tensor& bounds, std::int64_t rows) const;
  [[nodiscard]] virtual Tensor dequantize(const Tensor& blocks, BlockFormat format, at::ScalarType dtype) const;
};

std::unique_ptr<ExpertKernels> make_cpu_expert_kernels(VectorUnit unit);

/// A module of its own, so that a dense model does not wait for it to compile.
const char* gpu_experts_source();
std::unique_ptr<ExpertKernels> compile_gpu_expert_kernels(at::ScalarType dtype);

/// Throws std::runtime_error, naming the first kernel that differs from the reference by more than rounding.
void self_test_expert_kernels(const ExpertKernels& kernels, const at::TensorOptions& options);

/// Like kernels_for(): the first call for a GPU compiles and self-tests the kernels.
const ExpertKernels& expert_kernels_for(const Tensor& operand);

}  // namespace trainyard
