#pragma once

#include <functional>
#include <string>
#include <vector>

namespace trainyard {

constexpr const char* kKernelRemedy =
    "Update the NVIDIA driver, undo any overclocking, and see what `trainyard doctor` says.";

/// Whether a fast kernel's `trial` ends without an error. If not, a warning is printed and kept, which begins with
/// `consequence`. Running out of memory says nothing about a kernel, so that error passes through.
bool passes_trial(const std::string& consequence, const std::function<void()>& trial);

/// The warnings since the last call.
std::vector<std::string> take_trial_warnings();

}  // namespace trainyard
