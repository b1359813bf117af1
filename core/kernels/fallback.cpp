#include "kernels/fallback.h"

#include <c10/util/Exception.h>

#include <iostream>
#include <utility>

#include "device/memory.h"

namespace trainyard {
namespace {

std::vector<std::string>& warnings() {
  static std::vector<std::string> kept;
  return kept;
}

}  // namespace

bool passes_trial(const std::string& consequence, const std::function<void()>& trial) {
  std::string reason;
  try {
    trial();
    return true;
  } catch (const c10::Error& error) {
    if (is_out_of_memory(error)) throw;
    reason = error.what_without_backtrace();
  } catch (const std::runtime_error& error) {
    reason = error.what() + std::string(" ") + kKernelRemedy;
  }
  std::cerr << "warning: " << warnings().emplace_back(consequence + " " + reason) << "\n";
  return false;
}

std::vector<std::string> take_trial_warnings() { return std::exchange(warnings(), {}); }

}  // namespace trainyard
