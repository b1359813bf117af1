#pragma once

#include <filesystem>
#include <set>

namespace trainyard {

/// For the child of a fork that must outlive its terminal: gives it a session of its own, sends its output to `log`,
/// and closes every descriptor but those named.
void leave_terminal(const std::filesystem::path& log, const std::set<int>& kept_descriptors = {});

}  // namespace trainyard
