#include "model/model_config.h"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>

#include "base/error.h"

namespace trainyard {

ModelConfig::ModelConfig(std::filesystem::path file, Json values) : file_(std::move(file)), values_(std::move(values)) {
  if (!values_.is_object()) throw FileError(file_, "Expected a JSON object that describes the model.");
}

ModelConfig ModelConfig::read(const std::filesystem::path& file) { return {file, read_json(file)}; }

bool ModelConfig::has(const std::string& field) const { return values_.contains(field) && !values_[field].is_null(); }

ModelConfig ModelConfig::with_defaults(const Json& defaults) const {
  Json filled = defaults;
  filled.update(values_);
  return {file_, std::move(filled)};
}

ModelConfig ModelConfig::with(const Json& changes) const { return ModelConfig(file_, changes).with_defaults(values_); }

std::int64_t ModelConfig::size(const std::string& field, std::int64_t default_value, std::int64_t min) const {
  // Beyond any real model, and small enough that multiplying two cannot overflow.
  constexpr std::int64_t kMax = 1 << 24;
  if (!has(field)) return default_value;
  const double value = values_[field].is_number() ? values_[field].get<double>() : -1;
  if (value < static_cast<double>(min) || value > kMax || value != std::floor(value)) {
    refuse(field, fmt::format("Expected a whole number from {} to {}.", min, kMax));
  }
  return static_cast<std::int64_t>(value);
}

double ModelConfig::number(const std::string& field, double default_value) const {
  if (!has(field)) return default_value;
  if (!values_[field].is_number() || values_[field].get<double>() < 0) refuse(field, "Expected a number, 0 or more.");
  return values_[field].get<double>();
}

double ModelConfig::probability(const std::string& field, double default_value) const {
  const double value = number(field, default_value);
  if (value >= 1) refuse(field, "Expected a number below 1.");
  return value;
}

bool ModelConfig::flag(const std::string& field, bool default_value) const {
  if (!has(field)) return default_value;
  if (!values_[field].is_boolean()) refuse(field, "Expected true or false.");
  return values_[field].get<bool>();
}

std::string ModelConfig::text(const std::string& field, const std::string& default_value) const {
  if (!has(field)) return default_value;
  if (!values_[field].is_string()) refuse(field, "Expected text.");
  return values_[field].get<std::string>();
}

std::vector<std::string> ModelConfig::texts(const std::string& field) const {
  if (!has(field)) return {};
  if (!values_[field].is_array() || !std::ranges::all_of(values_[field], &Json::is_string)) {
    refuse(field, "Expected a list of names.");
  }
  return values_[field].get<std::vector<std::string>>();
}

std::vector<double> ModelConfig::numbers(const std::string& field) const {
  if (!has(field)) return {};
  const auto is_valid = [](const Json& each) { return each.is_number() && each.get<double>() >= 0; };
  if (!values_[field].is_array() || !std::ranges::all_of(values_[field], is_valid)) {
    refuse(field, "Expected a list of numbers, each 0 or more.");
  }
  return values_[field].get<std::vector<double>>();
}

ModelConfig ModelConfig::section(const std::string& field) const {
  if (has(field) && !values_[field].is_object()) refuse(field, "Expected an object.");
  return {file_, has(field) ? values_[field] : Json::object()};
}

void ModelConfig::require(const std::string& field, const Json& supported) const {
  if (has(field) && values_[field] != supported) {
    refuse(field, fmt::format("Trainyard supports only {}.", json_line(supported)));
  }
}

void ModelConfig::refuse(const std::string& field, const std::string& reason) const {
  const std::string found = has(field) ? json_line(values_[field]).substr(0, 80) : "not set";
  throw FileError(file_, fmt::format("{} is {}. {}", field, found, reason));
}

}  // namespace trainyard
