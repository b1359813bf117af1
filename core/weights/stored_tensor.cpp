#include "weights/stored_tensor.h"

#include <fmt/format.h>

#include <map>
#include <stdexcept>

namespace trainyard {

std::optional<std::int64_t> dtype_bytes(const std::string& dtype) {
  static const std::map<std::string, std::int64_t> kSizes = {
      {"BOOL", 1}, {"U8", 1},   {"I8", 1},  {"F8_E4M3", 1}, {"F8_E5M2", 1}, {"F8_E8M0", 1}, {"I16", 2}, {"U16", 2},
      {"F16", 2},  {"BF16", 2}, {"I32", 4}, {"U32", 4},     {"F32", 4},     {"I64", 8},     {"U64", 8}, {"F64", 8}};
  const auto found = kSizes.find(dtype);
  return found == kSizes.end() ? std::nullopt : std::optional(found->second);
}

std::int64_t StoredTensor::elements() const {
  std::int64_t count = 1;
  for (const std::int64_t extent : shape) count *= extent;
  return count;
}

std::int64_t StoredTensor::bytes() const {
  const auto element_size = dtype_bytes(dtype);
  if (!element_size) throw std::invalid_argument(fmt::format("{} has the unknown dtype {}.", name, dtype));
  return elements() * *element_size;
}

std::optional<std::int64_t> StoredTensor::checked_bytes() const {
  std::optional<std::int64_t> total = dtype_bytes(dtype);
  for (const std::int64_t extent : shape) {
    if (!total || __builtin_mul_overflow(*total, extent, &*total)) return std::nullopt;
  }
  return total;
}

}  // namespace trainyard
