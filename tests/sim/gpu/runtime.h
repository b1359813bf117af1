#pragma once

#include <cuda_runtime_api.h>

#include <type_traits>

namespace sim {

/// Returns `error`, and keeps it for cudaGetLastError().
cudaError_t refuse(cudaError_t error);

template <typename Value>
cudaError_t answer(Value* into, const std::type_identity_t<Value>& value) {
  if (into != nullptr) *into = value;
  return cudaSuccess;
}

}  // namespace sim
