#pragma once

#include <functional>
#include <string>
#include <vector>

// Runs a fast kernel's self-test, and records a warning when the engine has to fall back to a slower kernel.

namespace trainyard {

constexpr const char* kGpuFailureAdvice =
    "Update the NVIDIA driver, undo any overclocking, and see what `trainyard doctor` says.";

/// Returns whether `self_test` finishes without an error. If not, it prints and records a warning that begins with
/// `consequence`. An out-of-memory error says nothing about the kernel, so it is rethrown.
bool passes_self_test(const std::string& consequence, const std::function<void()>& self_test);

/// Returns the warnings recorded since the last call.
std::vector<std::string> take_self_test_warnings();

}  // namespace trainyard
