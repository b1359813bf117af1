#pragma once

#include <chrono>
#include <cstdint>
#include <filesystem>
#include <optional>
#include <string>
#include <vector>

#include "base/progress.h"
#include "system/hardware.h"

namespace trainyard {

struct Finding {
  enum class Level : std::uint8_t { kFine, kNote, kProblem };

  std::string topic;
  std::string text;
  Level level = Level::kFine;
  std::string remedy;
};

/// What keeps runs from the GPUs, if anything does.
std::optional<Finding> why_no_cuda(const Hardware& hardware);

/// Versions, driver, GPUs, CPU, memory and disks.
std::vector<Finding> examine_machine(const Hardware& hardware);

struct ExchangeRequest {
  bool on_gpus = false;
  int ranks = 0;  ///< 0: one a GPU, or two on the CPU.
  std::chrono::seconds patience{};
};

/// Starts ranks as a run would, has each send data to each other and all sum theirs, and checks what arrived.
std::vector<Finding> examine_ranks(const Hardware& hardware, const ExchangeRequest& request,
                                   const ProgressSink& progress);

/// In which rank 0 says what all are at, so that a hang can be laid to a pair.
constexpr const char* kExchangeStageFile = "stage";

/// Where a rank writes what it saw: `sum`, and `links` with `from`, `to`, `intact` and `bytes_per_second`.
std::filesystem::path exchange_report(const std::filesystem::path& folder, int rank);

}  // namespace trainyard
