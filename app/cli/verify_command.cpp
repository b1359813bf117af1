#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <iostream>
#include <ranges>

#include "base/error.h"
#include "commands.h"
#include "diagnostics/verify.h"
#include "recipe/settings.h"
#include "recipe/yaml/recipe_yaml.h"
#include "terminal/progress_line.h"

namespace trainyard::cli {
namespace {

constexpr std::size_t kTensorsShown = 10;

std::string describe_layout(const Recipe& recipe) {
  std::vector<std::string> words;
  for (const char* key :
       {"parallel.device", "parallel.ranks", "parallel.zero", "parallel.placement", "parallel.pipeline",
        "train.micro_batch_size", "train.recompute", "train.recompute_layers", "train.precision"}) {
    words.push_back(fmt::format("{}={}", std::string_view(key).substr(find_setting(key).section().size() + 1),
                                get_setting(recipe, key)));
  }
  return fmt::format("{}", fmt::join(words, " "));
}

std::string scientific(double value) { return std::isfinite(value) ? fmt::format("{:.1e}", value) : "not finite"; }

void print_table(const VerifyResult& verified, double tolerance) {
  constexpr std::string_view kColumns = "{:>10}  {:>10}  {:>4}  {}{}\n";
  const auto print = [&](const Difference& one) {
    std::cout << fmt::format(kColumns, scientific(one.relative), scientific(one.largest), one.step, one.name,
                             one.relative <= tolerance ? "" : "  <- differs");
  };
  std::cout << fmt::format(kColumns, "Rel. diff", "Max value", "Step", "Name", "");
  print(verified.loss);
  print(verified.grad_norm);
  std::ranges::for_each(verified.tensors | std::views::take(kTensorsShown), print);
  if (verified.tensors.size() > kTensorsShown) {
    std::cout << fmt::format("{:30}and {} more tensors with no larger difference\n", "",
                             verified.tensors.size() - kTensorsShown);
  }
}

void add_notices(const VerifyResult& verified, std::vector<std::string>& notices) {
  if (verified.skipped_steps > 0) {
    notices.push_back(fmt::format("Steps that overflowed fp16 and were not compared: {}.", verified.skipped_steps));
  }
  const auto zeros = std::ranges::count_if(verified.tensors, [](const Difference& one) { return one.largest == 0; });
  if (zeros > 0)
    notices.push_back(
        fmt::format("Tensors whose gradient was all zeros, for which the comparison proves little: {}.", zeros));
}

std::string failure_message(const VerifyResult& verified, double tolerance) {
  if (verified.compared_steps == 0) {
    return "Nothing was compared, since every step overflowed fp16. Lower train.loss_scale.initial, or use bf16.";
  }
  const Difference worst =
      std::ranges::max({verified.tensors.front(), verified.grad_norm, verified.loss}, {}, &Difference::relative);
  if (worst.relative <= tolerance) return "Nothing was compared, since every gradient was zero.";
  if (std::isinf(worst.relative) && worst.largest != 0) {
    return fmt::format("At step {}, a value of {} is not finite.", worst.step, worst.name);
  }
  return fmt::format(
      "The layout differs from the single-process reference by more than {:g}. The largest difference is in {} at step "
      "{}.",
      tolerance, worst.name, worst.step);
}

}  // namespace

void verify(const Arguments& arguments) {
  if (arguments.tolerance && (*arguments.tolerance < 0 || !std::isfinite(*arguments.tolerance))) {
    throw InputError("--tolerance must be a finite number, 0 or more.");
  }
  ProgressLine line;
  auto [layout, verified, notices] =
      verify_layout(read_recipe(arguments.subject, arguments.overrides), arguments.steps, line.sink());
  add_notices(verified, notices);
  for (const std::string& notice : notices) line.notice(notice);
  line.clear();

  const double tolerance = arguments.tolerance.value_or(default_tolerance(layout.train.precision));
  const bool agrees = verified.agrees_within(tolerance);
  if (arguments.json) {
    Json json = {{"agrees", agrees}, {"tolerance", tolerance}, {"layout", describe_layout(layout)}};
    json["notices"] = notices;
    json.update(to_json(verified));
    std::cout << json_line(json) << "\n";
  } else if (verified.compared_steps > 0) {
    std::cout << "Layout: " << describe_layout(layout) << "\n\n";
    print_table(verified, tolerance);
    if (agrees) {
      std::cout << fmt::format(
          "\nAll {} gradients agree with the single-process reference within {:g}. Steps compared: {}.\n",
          verified.tensors.size(), tolerance, verified.compared_steps);
    }
  }
  if (!agrees) throw std::runtime_error(failure_message(verified, tolerance));
}

}  // namespace trainyard::cli
