#include "libraries/libtorch.h"

#include <fmt/format.h>

#include <fstream>
#include <regex>

#include "base/error.h"
#include "base/files.h"
#include "base/system.h"
#include "base/user_folders.h"
#include "built_with.h"
#include "libraries/loading.h"
#include "libraries/search.h"

namespace trainyard {
namespace {

constexpr const char* kInstallAdvice =
    "Run `trainyard setup` to fetch it, or `trainyard setup --use FOLDER` to use an existing installation.";

/// A wheel has version.py, and an unpacked LibTorch has build-version.
std::optional<LibTorch> read_folder(const fs::path& folder) {
  static const std::regex kVersion(R"(^(?:__version__ *= *['"])?(\d+\.\d+\.\d+)(?:.*\+cu(\d\d))?)");
  static const std::regex kCuda(R"(^cuda\b.*= *['"](\d\d)\.)");
  if (std::error_code unreadable; !fs::exists(folder / "lib/libtorch_cpu.so", unreadable)) return std::nullopt;
  LibTorch found{.folder = fs::canonical(folder), .version = "of an unknown version"};
  for (const char* name : {"build-version", "version.py"}) {
    std::ifstream file(folder / name);
    for (std::string line; std::getline(file, line);) {
      constexpr std::size_t kMaxLineBytes = 200;
      if (line.size() > kMaxLineBytes) continue;
      if (std::smatch match; std::regex_search(line, match, kVersion)) {
        found.version = match[1];
        if (match[2].matched) found.cuda_major = std::stoi(match[2]);
      } else if (std::regex_search(line, match, kCuda)) {
        found.cuda_major = std::stoi(match[1]);
      }
    }
  }
  return found;
}

std::string major_minor_of(const std::string& version) { return version.substr(0, version.rfind('.')); }

}  // namespace

std::optional<LibTorch> LibTorch::in(const fs::path& folder) {
  const std::vector<fs::path> packages = package_in(folder, "torch");
  return read_folder(packages.empty() ? folder : packages.front());
}

LibTorch LibTorch::needed() { return {.version = built_with::kTorch, .cuda_major = built_with::kCudaMajor}; }

std::string LibTorch::name() const {
  return fmt::format("PyTorch {} {}", version,
                     cuda_major == 0 ? "without CUDA" : fmt::format("for CUDA {}", cuda_major));
}

bool LibTorch::is_compatible() const {
  const LibTorch need = needed();
  return major_minor_of(version) == major_minor_of(need.version) &&
         (need.cuda_major == 0 || cuda_major == need.cuda_major);
}

LibTorch named_libtorch(const fs::path& folder) {
  const std::optional<LibTorch> found = LibTorch::in(folder);
  if (!found)
    throw FileError(folder, "This is not a PyTorch or LibTorch folder, or a Python environment with PyTorch.");
  if (found->is_compatible()) return *found;
  throw FileError(folder, fmt::format("This is {}, and Trainyard needs {}.", found->name(), LibTorch::needed().name()));
}

LibTorch find_libtorch() {
  if (const auto named = environment("TRAINYARD_LIBTORCH")) {
    try {
      return named_libtorch(*named);
    } catch (const InputError& error) {
      throw InputError(fmt::format("{} Correct TRAINYARD_LIBTORCH, or unset it.", error.what()));
    }
  }
  std::string others;
  const auto accepts = [&](const fs::path& folder) {
    const std::optional<LibTorch> found = read_folder(folder);
    if (found && !found->is_compatible()) others += fmt::format(" {} is {}.", found->folder.string(), found->name());
    return found && found->is_compatible();
  };
  if (const std::optional<fs::path> package = find_package("torch", accepts)) return named_libtorch(*package);
  for (const fs::path& folder :
       {home_folder() / "libtorch", fs::path("/opt/libtorch"), fs::path("/usr/local/libtorch")}) {
    if (accepts(folder)) return named_libtorch(folder);
  }
  throw InputError(
      fmt::format("Trainyard needs {}, but found none.{} {}", LibTorch::needed().name(), others, kInstallAdvice));
}

void* load_engine(const LibTorch& torch) {
  std::vector<fs::path> libraries = {torch.folder / "lib/libtorch_cpu.so"};
  if (built_with::kCudaMajor != 0) libraries.push_back(torch.folder / "lib/libtorch_cuda.so");
  try {
    return load_entry(libraries, "trainyard-engine.so", "trainyard_run_engine");
  } catch (const std::runtime_error& error) {
    throw InputError(
        fmt::format("The {} in {} is incomplete, or is an incompatible build. Run `trainyard setup --fetch` "
                    "to get one that works. The loader reported: {}",
                    torch.name(), torch.folder.string(), error.what()));
  }
}

}  // namespace trainyard
