#include "export/gguf/header.h"

#include <array>
#include <bit>
#include <ranges>

namespace trainyard::gguf {
namespace {

static_assert(std::endian::native == std::endian::little);

constexpr std::uint32_t kVersion = 3;
constexpr std::int64_t kAlignment = 32;

// The types of values.
constexpr std::uint32_t kUint32 = 4;
constexpr std::uint32_t kInt32 = 5;
constexpr std::uint32_t kFloat32 = 6;
constexpr std::uint32_t kBool = 7;
constexpr std::uint32_t kString = 8;
constexpr std::uint32_t kArray = 9;

template <typename Number>
  requires std::is_arithmetic_v<Number>
void put(std::string& out, Number value) {
  const auto bytes = std::bit_cast<std::array<char, sizeof(Number)>>(value);
  out.append(bytes.data(), bytes.size());
}

void put(std::string& out, std::string_view text) {
  put<std::uint64_t>(out, text.size());
  out += text;
}

template <typename Item>
void put_list(std::string& out, std::uint32_t type, std::span<const Item> values) {
  put(out, type);
  put<std::uint64_t>(out, values.size());
  for (const Item& value : values) put(out, value);
}

}  // namespace

void Header::begin_field(std::string_view key, std::uint32_t type) {
  ++field_count_;
  put(fields_, key);
  put(fields_, type);
}

void Header::set_size(std::string_view key, std::int64_t value) {
  begin_field(key, kUint32);
  put(fields_, static_cast<std::uint32_t>(value));
}

void Header::set_number(std::string_view key, double value) {
  begin_field(key, kFloat32);
  put(fields_, static_cast<float>(value));
}

void Header::set_flag(std::string_view key, bool value) {
  begin_field(key, kBool);
  put(fields_, value);
}

void Header::set_flags(std::string_view key, const std::vector<bool>& values) {
  begin_field(key, kArray);
  put(fields_, kBool);
  put<std::uint64_t>(fields_, values.size());
  for (const bool value : values) put(fields_, value);
}

void Header::set_text(std::string_view key, std::string_view value) {
  begin_field(key, kString);
  put(fields_, value);
}

void Header::set_list(std::string_view key, std::span<const std::string> values) {
  begin_field(key, kArray);
  put_list(fields_, kString, values);
}

void Header::set_list(std::string_view key, std::span<const float> values) {
  begin_field(key, kArray);
  put_list(fields_, kFloat32, values);
}

void Header::set_list(std::string_view key, std::span<const std::int32_t> values) {
  begin_field(key, kArray);
  put_list(fields_, kInt32, values);
}

std::int64_t Header::add_tensor(std::string_view name, std::span<const std::int64_t> shape, std::uint32_t type,
                                std::int64_t bytes) {
  ++tensor_count_;
  put(tensors_, name);
  put(tensors_, static_cast<std::uint32_t>(shape.size()));
  for (const std::int64_t size : std::views::reverse(shape)) put(tensors_, size);
  put(tensors_, type);
  const std::int64_t offset = data_bytes_;
  put(tensors_, offset);
  data_bytes_ += bytes + std::ssize(padding_after(bytes));
  return offset;
}

std::string Header::bytes() const {
  std::string out = "GGUF";
  put(out, kVersion);
  put(out, tensor_count_);
  put(out, field_count_);
  out += fields_;
  out += tensors_;
  return out + padding_after(std::ssize(out));
}

std::string padding_after(std::int64_t bytes) {
  std::string zeros((kAlignment - bytes % kAlignment) % kAlignment, '\0');
  return zeros;
}

}  // namespace trainyard::gguf
