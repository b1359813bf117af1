#include "failure.h"

#include <fmt/format.h>

#include <cstdlib>
#include <iostream>

#include "device/memory.h"
#include "terminal/report.h"

namespace trainyard::engine {

ErrorInfo rank_error_info(const std::exception& error, const RankEnv& env) {
  ErrorInfo info = error_info(error);
  std::string& message = info.message;
  if (const auto* torch_error = dynamic_cast<const c10::Error*>(&error))
    message = torch_error->what_without_backtrace();
  if (is_out_of_memory(error)) {
    info.kind = ErrorKind::kOutOfMemory;
    // The rest of LibTorch's message recommends allocator settings that are already in use.
    if (const std::size_t end = message.find(" is free."); end != std::string::npos) {
      message.replace(end, std::string::npos, " is free.");
    }
    if (message.find("out of memory") == std::string::npos) message = "The process ran out of memory: " + message;
  }
  if (env.world_size > 1) message = fmt::format("Rank {}: {}", env.rank, message);
  return info;
}

void exit_with(const std::exception& error) {
  std::cout.flush();
  if (is_out_of_memory(error)) std::_Exit(report_error(TypedError(ErrorKind::kOutOfMemory, error.what())));
  std::_Exit(report_error(error));
}

}  // namespace trainyard::engine
