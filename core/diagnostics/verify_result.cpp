#include "diagnostics/verify_result.h"

#include <algorithm>
#include <cmath>
#include <limits>

namespace trainyard {
namespace {

constexpr double kInfinite = std::numeric_limits<double>::infinity();

Json to_json(const Difference& one) {
  return {{"name", one.name}, {"difference", one.relative}, {"largest", one.largest}, {"step", one.step}};
}

Difference difference_from(const Json& json) {
  const auto number = [&](const char* key) { return json.at(key).is_null() ? kInfinite : json.at(key).get<double>(); };
  return {json.at("name"), number("difference"), number("largest"), json.at("step")};
}

}  // namespace

void Difference::update(std::int64_t at_step, double difference, double largest_value) {
  double now = kInfinite;
  if (std::isfinite(difference) && std::isfinite(largest_value)) now = difference == 0 ? 0 : difference / largest_value;
  // A step whose values are all zero shows nothing, so any later step replaces it.
  if (now > relative || (relative == 0 && largest == 0)) *this = {name, now, largest_value, at_step};
}

bool VerifyResult::agrees_within(double tolerance) const {
  const auto is_near = [&](const Difference& one) { return one.relative <= tolerance; };
  return std::ranges::any_of(tensors, [](const Difference& one) { return one.largest > 0; }) && is_near(loss) &&
         is_near(grad_norm) && std::ranges::all_of(tensors, is_near);
}

Json to_json(const VerifyResult& result) {
  Json tensors = Json::array();
  for (const Difference& tensor : result.tensors) tensors.push_back(to_json(tensor));
  return {{"compared_steps", result.compared_steps},
          {"skipped_steps", result.skipped_steps},
          {"loss", to_json(result.loss)},
          {"grad_norm", to_json(result.grad_norm)},
          {"tensors", tensors}};
}

VerifyResult verify_result_from(const Json& json) {
  VerifyResult result{json.at("compared_steps"), json.at("skipped_steps"), difference_from(json.at("loss")),
                      difference_from(json.at("grad_norm"))};
  for (const Json& tensor : json.at("tensors")) result.tensors.push_back(difference_from(tensor));
  return result;
}

}  // namespace trainyard
