#include <fmt/format.h>

#include <iostream>

#include "commands.h"
#include "run/checkpoint_care.h"
#include "run/checkpoint_tensors.h"
#include "run/run_folder.h"
#include "terminal/progress_line.h"

namespace trainyard::cli {
namespace {

Json tensor_json(const TensorSummary& tensor) {
  return {{"name", tensor.name},
          {"shape", tensor.shape},
          {"dtype", tensor.dtype},
          {"norm", tensor.norm},
          {"min", tensor.lowest},
          {"max", tensor.highest},
          {"non_finite", tensor.non_finite},
          {"histogram", tensor.histogram}};
}

}  // namespace

void show_tensors(const Arguments& arguments) {
  require_run(arguments.subject);
  const Checkpoint checkpoint = name_checkpoint(arguments.subject, arguments.from);
  ProgressLine line;
  const std::vector<TensorSummary> tensors = summarise_tensors(arguments.subject, checkpoint, line.sink());
  line.clear();
  if (arguments.json) {
    Json array = Json::array();
    for (const TensorSummary& tensor : tensors) array.push_back(tensor_json(tensor));
    std::cout << json_line(array) << "\n";
    return;
  }
  std::cout << fmt::format("{:>18}{:>6}{:>12}{:>12}{:>12}  {}\n", "Shape", "Type", "Norm", "Min", "Max", "Tensor");
  for (const TensorSummary& one : tensors) {
    std::cout << fmt::format("{:>18}{:>6}{:>12.5g}{:>12.4g}{:>12.4g}  {}{}\n",
                             fmt::format("{}", fmt::join(one.shape, " x ")), one.dtype, one.norm, one.lowest,
                             one.highest, one.name,
                             one.non_finite > 0 ? fmt::format(" ({} not finite)", one.non_finite) : "");
  }
}

void delete_named_checkpoint(const Arguments& arguments) {
  require_run(arguments.subject);
  const Checkpoint checkpoint = name_checkpoint(arguments.subject, arguments.from);
  delete_checkpoint(arguments.subject, checkpoint);
  std::cout << checkpoint.path.string() << "\n";
}

}  // namespace trainyard::cli
