#include "run/logging/event_file.h"

#include <array>
#include <bit>
#include <protozero/pbf_writer.hpp>
#include <string_view>

namespace trainyard::event_file {
namespace {

using protozero::pbf_writer;

// Field numbers and values from TensorBoard's event.proto, summary.proto and tensor.proto.
constexpr int kEventTime = 1;
constexpr int kEventStep = 2;
constexpr int kEventFileVersion = 3;
constexpr int kEventSummary = 5;
constexpr int kEventSessionLog = 7;
constexpr int kSessionStatus = 1;
constexpr int kStatusStart = 1;
constexpr int kSummaryValue = 1;
constexpr int kValueTag = 1;
constexpr int kValueScalar = 2;
constexpr int kValueTensor = 8;
constexpr int kValueMetadata = 9;
constexpr int kMetadataPlugin = 1;
constexpr int kPluginName = 1;
constexpr int kTensorType = 1;
constexpr int kTensorStrings = 8;
constexpr int kTypeString = 7;

constexpr std::array<std::uint32_t, 256> kCastagnoliTable = [] {
  std::array<std::uint32_t, 256> table{};
  for (std::uint32_t byte = 0; byte < table.size(); ++byte) {
    std::uint32_t crc = byte;
    for (int bit = 0; bit < 8; ++bit) crc = (crc >> 1U) ^ ((crc & 1U) * 0x82F63B78U);
    table.at(byte) = crc;
  }
  return table;
}();

template <typename Number>
std::string bytes_of(Number number) {
  static_assert(std::endian::native == std::endian::little);
  const auto bytes = std::bit_cast<std::array<char, sizeof(Number)>>(number);
  return {bytes.begin(), bytes.end()};
}

/// CRC-32C, masked as TFRecord files have it.
std::string checksum(std::string_view bytes) {
  std::uint32_t crc = ~0U;
  for (const char byte : bytes)
    crc = kCastagnoliTable.at((crc ^ static_cast<unsigned char>(byte)) & 0xFFU) ^ (crc >> 8U);
  return bytes_of(std::rotr(~crc, 15) + 0xA282EAD8U);
}

template <typename Fill>
std::string record(double time, std::int64_t step, Fill fill) {
  std::string message;
  pbf_writer event(message);
  event.add_double(kEventTime, time);
  event.add_int64(kEventStep, step);
  fill(event);
  const std::string length = bytes_of(std::uint64_t{message.size()});
  return length + checksum(length) + message + checksum(message);
}

}  // namespace

std::string opening(double time) {
  return record(time, 0, [](pbf_writer& event) { event.add_string(kEventFileVersion, "brain.Event:2"); }) +
         record(time, 0,
                [](pbf_writer& event) { pbf_writer(event, kEventSessionLog).add_enum(kSessionStatus, kStatusStart); });
}

std::string scalars(double time, std::int64_t step, const Scalars& by_tag) {
  return record(time, step, [&](pbf_writer& event) {
    pbf_writer summary(event, kEventSummary);
    for (const auto& [tag, number] : by_tag) {
      pbf_writer value(summary, kSummaryValue);
      value.add_string(kValueTag, tag);
      value.add_float(kValueScalar, number);
    }
  });
}

std::string text(double time, std::int64_t step, const std::string& tag, const std::string& markdown) {
  return record(time, step, [&](pbf_writer& event) {
    pbf_writer summary(event, kEventSummary);
    pbf_writer value(summary, kSummaryValue);
    value.add_string(kValueTag, tag);
    {
      pbf_writer tensor(value, kValueTensor);
      tensor.add_enum(kTensorType, kTypeString);
      tensor.add_string(kTensorStrings, markdown);
    }
    pbf_writer metadata(value, kValueMetadata);
    pbf_writer(metadata, kMetadataPlugin).add_string(kPluginName, "text");
  });
}

}  // namespace trainyard::event_file
