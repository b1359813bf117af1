#include <fmt/format.h>

#include <algorithm>
#include <fstream>
#include <regex>

#include "base/error.h"
#include "base/files.h"
#include "base/format.h"
#include "base/json.h"
#include "base/stopwatch.h"
#include "diagnostics/doctor.h"
#include "launch/ranks/engine_call.h"
#include "launch/ranks/ranks.h"
#include "launch/ranks/stop_signals.h"
#include "plan/device_choice.h"

namespace trainyard {
namespace {

using enum Finding::Level;

constexpr const char* kCpuRemedy =
    "Ranks talk over 127.0.0.1: see that loopback is up, that no firewall filters it, and that GLOO_SOCKET_IFNAME is "
    "not set.";

struct Hang : std::runtime_error {
  using std::runtime_error::runtime_error;
};

std::vector<Json> reports_of_ranks(const ExchangeRequest& request, int count, const ProgressSink& progress) {
  const StopSignals& signals = take_over_signals();
  const Errand errand;
  const auto deadline = Clock::now() + request.patience;
  errand.run({"doctor-exchange", errand.path(), request.on_gpus ? "cuda" : "cpu"}, count, [&] {
    if (signals.any) throw InputError("The check was interrupted.");
    if (Clock::now() > deadline) {
      std::string stage = "meeting";
      std::getline(std::ifstream(errand.path() / kExchangeStageFile), stage);
      throw Hang(fmt::format("The ranks were not done after {} s, and were {}.", request.patience.count(), stage));
    }
    if (progress) progress({"Sending data between the ranks"});
  });
  std::vector<Json> reports;
  reports.reserve(count);
  for (int rank = 0; rank < count; ++rank) reports.push_back(read_json(exchange_report(errand.path(), rank)));
  return reports;
}

std::vector<Finding> judge(const std::vector<Json>& reports, bool on_gpus) {
  const char* remedy = on_gpus ? kGpuLinkRemedy : "Test the machine's memory, and see what LD_PRELOAD holds.";
  std::vector<Finding> findings;
  for (const Json& report : reports) {
    for (const Json& link : report.at("links")) {
      const std::string pair = fmt::format("Rank {} to {}", link.at("from").get<int>(), link.at("to").get<int>());
      const std::string rate = describe_bytes(link.at("bytes_per_second").get<std::int64_t>());
      findings.push_back(link.at("intact").get<bool>()
                             ? Finding{"Link", fmt::format("{}: arrived whole, at {}/s", pair, rate)}
                             : Finding{"Link", pair + ": the data arrived changed.", kProblem, remedy});
    }
  }
  std::ranges::sort(findings, {}, &Finding::text);
  const std::string ranks = fmt::format("{} on {}", reports.size(), on_gpus ? "GPUs, over NCCL" : "the CPU, over Gloo");
  const bool is_right = std::ranges::all_of(reports, [](const Json& report) { return report.at("sum").get<bool>(); });
  findings.push_back(is_right ? Finding{"Ranks", ranks + ": their sum is right"}
                              : Finding{"Ranks", ranks + ": their sum is wrong.", kProblem, remedy});
  return findings;
}

}  // namespace

fs::path exchange_report(const fs::path& folder, int rank) { return folder / fmt::format("exchange_{}.json", rank); }

std::vector<Finding> examine_ranks(const Hardware& hardware, const ExchangeRequest& request,
                                   const ProgressSink& progress) {
  const auto untried = [](const std::string& reason) {
    return std::vector<Finding>{{"Ranks", "Not tried.", kProblem, reason}};
  };
  const int gpus = static_cast<int>(default_gpus(hardware, request.ranks).size());
  const int suiting = request.on_gpus ? gpus : 2;
  const int count = request.ranks > 0 ? request.ranks : suiting;
  if (const auto obstacle = why_no_cuda(hardware); obstacle && request.on_gpus) return untried(obstacle->text);
  if (request.on_gpus && (count > gpus || gpus == 0)) {
    return untried(fmt::format("Each needs a GPU, and {} can be used.", gpus));
  }
  try {
    engine_program();
    return judge(reports_of_ranks(request, count, progress), request.on_gpus);
  } catch (const InputError& error) {
    return untried(error.what());
  } catch (const std::runtime_error& error) {
    const std::string message = error.what();
    const bool is_of_links = dynamic_cast<const Hang*>(&error) != nullptr ||
                             std::regex_search(message, std::regex("nccl|gloo|connect", std::regex::icase));
    if (count == 1 || !is_of_links) {
      return {{"Ranks", message, kProblem, "Fix the problems above, and end other programs that fill the memory."}};
    }
    return {{"Ranks", message, kProblem, request.on_gpus ? kGpuLinkRemedy : kCpuRemedy}};
  }
}

}  // namespace trainyard
