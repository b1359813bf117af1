#include <ATen/ops/empty.h>

#include <array>

#include "device/nvrtc.h"
#include "kernels/experts.h"
#include "kernels/gpu_kernels.h"
#include "kernels/matmul.h"
#include "kernels/mxfp4.h"
#include "kernels/nf4.h"

// The experts on a GPU. Each launch covers all experts and finds their rows on the device, so the host never waits.
// LibTorch's grouped matmul does that only for bf16 on compute capabilities 9.0 and 10.0, and it can neither read 4-bit
// weights, add LoRA before rounding, nor accumulate in fp32.

namespace trainyard {
namespace {

using element::Storage;
using element::StoredMatrix;

constexpr std::int64_t kLanes = 8;
constexpr std::int64_t kWarp = 32;
constexpr std::int64_t kThreads = 256;
constexpr std::int64_t kTile = 128;
constexpr std::size_t kMaxProducts = 3;

std::int64_t ceil_div(std::int64_t count, std::int64_t divisor) { return (count + divisor - 1) / divisor; }

LaunchConfig one_thread_per_pack(const Tensor& out) {
  return {ceil_div(out.size(0) * ceil_div(out.size(1), kLanes), kThreads), kThreads};
}

int width_of(const Tensor& matrix) { return static_cast<int>(matrix.size(1)); }

StoredMatrix layout_of(const GroupedProduct& product, std::int64_t columns) {
  const auto& [a, b] = product;
  Storage storage = b.values.scalar_type() == a.scalar_type() ? Storage::kElements : Storage::kFp32;
  if (b.format) storage = b.format == BlockFormat::kNf4 ? Storage::kNf4 : Storage::kMxfp4;
  return {storage, static_cast<int>(b.transposed ? columns : a.size(1)), static_cast<int>(b.width), b.transposed};
}

class GpuExpertKernels final : public ExpertKernels {
 public:
  explicit GpuExpertKernels(at::ScalarType dtype) : module_(gpu_experts_source(), gpu_definitions(dtype)) {}

  void matmul(const ExpertGroup& group, const Tensor& out, c10::ArrayRef<GroupedProduct> products,
              double scale) const override {
    std::array<const void*, kMaxProducts> a{};
    std::array<const void*, kMaxProducts> b{};
    std::array<StoredMatrix, kMaxProducts> layouts{};
    for (std::size_t i = 0; i < products.size(); ++i) {
      a.at(i) = products[i].a.const_data_ptr();
      b.at(i) = products[i].b.values.const_data_ptr();
      layouts.at(i) = layout_of(products[i], out.size(1));
      count_matmul_flops(products[i].a, out.size(1));
    }
    const auto experts = static_cast<int>(group.bounds.numel() - 1);
    // Each expert may end in a partial tile.
    const std::int64_t tiles = (group.rows / kTile + experts) * ceil_div(out.size(1), kTile);
    module_.run("grouped_matmul", {tiles, kThreads}, group.bounds.const_data_ptr(), out.data_ptr(), a[0], b[0], a[1],
                b[1], a[2], b[2], layouts[0], layouts[1], layouts[2], group.rows, experts, width_of(out),
                static_cast<float>(scale), layouts[0].storage == Storage::kMxfp4 ? kMxfp4Levels : kNf4Levels);
  }

  void add_weight_gradient(const ExpertGroup& group, const Tensor& gradient, const Tensor& a,
                           const Tensor& b) const override {
    count_matmul_flops(a, b.size(1));
    const std::int64_t tiles = gradient.size(0) * ceil_div(a.size(1), kTile) * ceil_div(b.size(1), kTile);
    module_.run("grouped_weight_gradient", {tiles, kThreads}, group.bounds.const_data_ptr(), gradient.data_ptr(),
                a.const_data_ptr(), b.const_data_ptr(), group.rows, static_cast<int>(gradient.size(0)), width_of(a),
                width_of(b));
  }

  [[nodiscard]] Tensor activate(const Tensor& gate_up, const Tensor& weights, const Gating& gating) const override {
    Tensor hidden = at::empty({gate_up.size(0), gate_up.size(1) / 2}, gate_up.options());
    module_.run("activate_experts", one_thread_per_pack(hidden), gate_up.const_data_ptr(), weights.const_data_ptr(),
                hidden.data_ptr(), hidden.size(0), width_of(hidden), gating);
    return hidden;
  }

  void activate_backward(const Tensor& hidden, const Tensor& gate_up, const Tensor& weights, const Tensor& d_weights,
                         const Gating& gating) const override {
    constexpr std::int64_t kRows = kThreads / kWarp;
    module_.run("activate_experts_backward", {ceil_div(hidden.size(0), kRows), kWarp, kRows}, gate_up.data_ptr(),
                weights.const_data_ptr(), hidden.data_ptr(), d_weights.data_ptr(), hidden.size(0), width_of(hidden),
                gating);
  }

  [[nodiscard]] Tensor combine(const Tensor& values, const Routing& routing) const override {
    Tensor sums = at::empty({routing.rows.size(0), values.size(1)}, values.options());
    module_.run("combine_experts", one_thread_per_pack(sums), values.const_data_ptr(), routing.rows.const_data_ptr(),
                sums.data_ptr(), sums.size(0), width_of(routing.rows), width_of(sums));
    return sums;
  }

 protected:
  [[nodiscard]] std::vector<ExpertGroup> groups_of(const Tensor& bounds, std::int64_t rows) const override {
    return {{.rows = rows, .bounds = bounds}};
  }

 private:
  GpuModule module_;
};

}  // namespace

std::unique_ptr<ExpertKernels> compile_gpu_expert_kernels(at::ScalarType dtype) {
  return std::make_unique<GpuExpertKernels>(dtype);
}

}  // namespace trainyard
