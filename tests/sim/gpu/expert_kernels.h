#pragma once

// What the experts' kernels access. kernel_module.cpp includes this after its own helpers, in their namespace.

// grouped_matmul's arguments.
constexpr int kFirstLayout = 8;
constexpr int kRows = 11;
constexpr int kExperts = 12;
constexpr int kColumns = 13;

/// The matrix of one of grouped_matmul's products. It is empty for one that is absent.
inline StoredMatrix layout_in(void** arguments, int product) {
  return *static_cast<StoredMatrix*>(arguments[kFirstLayout + product]);
}

inline Index depth_of(const StoredMatrix& matrix) { return matrix.transposed ? matrix.width : matrix.lines; }

inline Index bytes_of(const StoredMatrix& matrix) {
  const Index elements = Index{matrix.lines} * matrix.width;
  if (matrix.storage == Storage::kElements) return elements * Index{sizeof(Element)};
  return matrix.storage == Storage::kFp32 ? elements * 4 : elements / 64 * 36;
}

inline Counts of_grouped_matmul(const Given& given) {
  const Index rows = given.index(kRows);
  Counts counts = {given.number(kExperts) + 1, rows * given.number(kColumns)};
  for (int product = 0; product < 3; ++product) {
    const StoredMatrix matrix = layout_in(given.arguments, product);
    counts.insert(counts.end(), {rows * depth_of(matrix), given.number(kExperts) * bytes_of(matrix)});
  }
  return counts;
}

inline double flops_of_grouped_matmul(void** arguments) {
  const Given given{{}, {}, arguments};
  Index depth = 0;
  for (int product = 0; product < 3; ++product) depth += depth_of(layout_in(arguments, product));
  return 2 * static_cast<double>(given.index(kRows) * depth * given.number(kColumns));
}

inline Counts of_grouped_weight_gradient(const Given& given) {
  return {given.number(5) + 1, given.number(5) * given.number(6) * given.number(7), given.index(4) * given.number(6),
          given.index(4) * given.number(7)};
}

inline double flops_of_grouped_weight_gradient(void** arguments) {
  const Given given{{}, {}, arguments};
  return 2 * static_cast<double>(given.index(4) * given.number(6) * given.number(7));
}

inline Counts of_activate_experts(const Given& given) {
  const Index elements = given.index(3) * given.number(4);
  return {2 * elements, given.index(3), elements};
}

inline Counts of_activate_experts_backward(const Given& given) {
  const Index elements = given.index(4) * given.number(5);
  return {2 * elements, given.index(4), elements, given.index(4)};
}

inline Counts of_combine_experts(const Given& given) {
  const Index rows = given.index(3) * given.number(4);
  return {rows * given.number(5), rows, given.index(3) * given.number(5)};
}

inline sim::Kernel as_matmul(sim::Kernel matmul, double (*flops)(void**)) {
  matmul.flops = flops;
  matmul.is_fp32 = std::is_same_v<Element, float>;
  return matmul;
}

inline std::vector<sim::Kernel> with_expert_kernels(std::vector<sim::Kernel> kernels) {
  kernels.insert(kernels.end(),
                 {as_matmul(kernel("grouped_matmul", grouped_matmul, of_grouped_matmul), flops_of_grouped_matmul),
                  as_matmul(kernel("grouped_weight_gradient", grouped_weight_gradient, of_grouped_weight_gradient),
                            flops_of_grouped_weight_gradient),
                  kernel("activate_experts", activate_experts, of_activate_experts),
                  kernel("activate_experts_backward", activate_experts_backward, of_activate_experts_backward),
                  kernel("combine_experts", combine_experts, of_combine_experts)});
  return kernels;
}
