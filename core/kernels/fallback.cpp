#include "kernels/fallback.h"

#include <c10/util/Exception.h>

#include <utility>

#include "base/messages.h"
#include "device/memory.h"

namespace trainyard {
namespace {

std::vector<std::string>& warnings() {
  static std::vector<std::string> pending;
  return pending;
}

}  // namespace

bool passes_self_test(const std::string& consequence, const std::function<void()>& self_test) {
  std::string reason;
  try {
    self_test();
    return true;
  } catch (const c10::Error& error) {
    if (is_out_of_memory(error)) throw;
    reason = error.what_without_backtrace();
  } catch (const std::runtime_error& error) {
    reason = error.what() + std::string(" ") + kGpuFailureAdvice;
  }
  print_warning(warnings().emplace_back(consequence + " " + reason));
  return false;
}

std::vector<std::string> take_self_test_warnings() { return std::exchange(warnings(), {}); }

}  // namespace trainyard
