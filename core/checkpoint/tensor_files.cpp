#include "checkpoint/tensor_files.h"

#include <ATen/ops/empty.h>

#include <stdexcept>
#include <string>

namespace trainyard {
namespace {

at::ScalarType stored_type(const std::string& dtype) {
  if (dtype == "F32") return at::kFloat;
  if (dtype == "BF16") return at::kBFloat16;
  if (dtype == "F16") return at::kHalf;
  throw std::invalid_argument("Unsupported dtype for weights: " + dtype + ".");
}

}  // namespace

std::span<std::byte> bytes_of(const Tensor& tensor) {
  return {static_cast<std::byte*>(tensor.data_ptr()), tensor.nbytes()};
}

Tensor read_elements(const TensorReader& files, const StoredTensor& tensor, Range range) {
  Tensor values = at::empty({range.size()}, stored_type(tensor.dtype));
  files.read(tensor.name, range.begin * values.element_size(), bytes_of(values));
  return values;
}

void write_elements(SafetensorsWriter& file, const Tensor& tensor) {
  const Tensor host = tensor.cpu().contiguous();
  file.write(bytes_of(host));
}

}  // namespace trainyard
