#pragma once

#include <ATen/core/Tensor.h>
#include <ATen/core/function_schema.h>

#include <vector>

// The attention operators that exist only for CUDA.

namespace sim {

/// An operator's arguments, by name.
struct Arguments {
  const c10::FunctionSchema& schema;
  const std::vector<c10::IValue>& values;

  /// Returns None if the operator has no such argument.
  [[nodiscard]] c10::IValue operator[](const char* name) const {
    const std::optional<int> place = schema.argumentIndexWithName(name);
    return place ? values.at(*place) : c10::IValue();
  }

  /// Undefined for None.
  [[nodiscard]] at::Tensor tensor(const char* name) const {
    return (*this)[name].toOptional<at::Tensor>().value_or(at::Tensor());
  }
};

/// The flash and the memory-efficient kernel, forward or backward.
bool is_attention(const c10::FunctionSchema& schema);

/// Estimated from the shapes alone.
double attention_flops(const Arguments& arguments);

/// The output and the log-sum-exp, or the gradients of the queries, keys and values, from fp32 arguments on the CPU.
std::vector<c10::IValue> attention_values(const Arguments& arguments);

/// cuDNN's host code cannot run without its kernels, so its two operators become flash attention's.
void replace_cudnn_attention();

}  // namespace sim
