#include <fmt/format.h>

#include <iostream>
#include <map>

#include "base/format.h"
#include "commands.h"
#include "export/export.h"
#include "open_model.h"
#include "parallel/rank_env.h"

namespace trainyard::engine {
namespace {

std::string describe(const ExportReport& report) {
  const ExportDifference& difference = report.difference;
  const std::string weights =
      difference.worst_tensor.empty()
          ? fmt::format("all {} tensors equal the checkpoint's", difference.tensors)
          : fmt::format("the weights differ from the checkpoint's by at most {:.2g}, which is {}'s rounding",
                        difference.max_weight_difference, report.dtype);
  const std::string logits =
      difference.positions == 0
          ? "The base model is not available, so no logits were compared."
          : fmt::format("On a sample, the logits differ by at most {:.2g}, and {} of {} top-1 predictions agree.",
                        difference.max_logit_difference, difference.same_argmax, difference.positions);
  const std::string step = report.step ? fmt::format(" of step {}", *report.step) : "";
  return fmt::format("Verified the export{}: {}. {}", step, weights, logits);
}

std::string ollama_hint(const ExportReport& report) {
  const auto modelfile = std::ranges::find_if(report.files, [](const auto& file) { return !names_gguf_file(file); });
  return "For Ollama: ollama create NAME -f " + shell_quote(*modelfile);
}

Json to_json(const ExportReport& report, const std::string& format) {
  const ExportDifference& difference = report.difference;
  return {{"path", report.path},
          {"format", format},
          {"dtype", report.dtype},
          {"step", report.step ? Json(*report.step) : Json()},
          {"files", report.files},
          {"bytes", report.bytes},
          {"difference",
           {{"tensors", difference.tensors},
            {"weights", difference.max_weight_difference},
            {"worst_tensor", difference.worst_tensor.empty() ? Json() : Json(difference.worst_tensor)},
            {"logits", difference.positions > 0 ? Json(difference.max_logit_difference) : Json()},
            {"positions", difference.positions},
            {"same_choices", difference.same_argmax}}},
          {"summary", describe(report)},
          {"notices", report.notices}};
}

}  // namespace

void export_run(const Arguments& arguments) {
  const std::atomic<bool>& interrupted = catch_stop_signals();
  prepare_host(RankEnv::from_environment().threads);
  ProgressLine line;
  const ProgressSink progress = [&, show = line.sink()](const Progress& done) {
    if (interrupted) throw std::runtime_error("The export was interrupted, and nothing was written.");
    show(done);
  };
  const std::map<std::string, ExportFormat> formats = {{"hf", ExportFormat::kHf},
                                                       {"peft", ExportFormat::kPeft},
                                                       {"gguf", ExportFormat::kGguf},
                                                       {"mooer", ExportFormat::kMooer}};
  const ExportOptions options{.format = formats.at(arguments.format),
                              .target = arguments.out,
                              .dtype = arguments.dtype,
                              .shard_bytes = arguments.max_shard_bytes,
                              .base_name = arguments.base_name};
  const ExportReport report = export_model(open_model(arguments, line), options, progress);
  for (const std::string& notice : report.notices) line.notice(notice);
  if (options.format == ExportFormat::kGguf) line.info(ollama_hint(report));
  line.info(describe(report));
  std::cout << (arguments.json ? json_line(to_json(report, arguments.format)) : report.path.string()) << "\n";
}

}  // namespace trainyard::engine
