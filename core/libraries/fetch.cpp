#include "libraries/fetch.h"

#include <fmt/format.h>

#include <csignal>
#include <cstdlib>

#include "base/disk.h"
#include "base/error.h"
#include "base/files.h"
#include "base/process.h"
#include "built_with.h"
#include "libraries/libtorch.h"
#include "libraries/search.h"

namespace trainyard {
namespace {

/// Runs a program, with its output on standard error, and returns whether it succeeded. It ends if this process does.
bool run_program(std::vector<std::string> arguments) {
  return !wait_for_process(start_process(std::move(arguments), {.parent_death_signal = SIGINT})).failed();
}

void remember(const std::string& package, const fs::path& folder) {
  const fs::path link = remembered_link(package);
  fs::create_directories(link.parent_path());
  fs::remove(link);
  fs::create_directory_symlink(folder, link);
}

}  // namespace

void remember_libtorch(const fs::path& folder) {
  const LibTorch torch = named_libtorch(folder);
  load_engine(torch);
  remember("torch", torch.folder);
  if (const fs::path arrow = torch.folder.parent_path() / "pyarrow"; fs::exists(arrow)) remember("pyarrow", arrow);
}

void fetch_libraries(bool torch, bool arrow) {
  const fs::path prefix = fetched_environment();
  // /tmp may be small, or in memory.
  const fs::path downloads = prefix / "downloads";
  fs::create_directories(downloads);
  // pip keeps the downloads until it has unpacked them all.
  if (const auto problem = disk_space_problem(prefix, "Fetching PyTorch", torch ? kFetchedBytes * 3 / 2 : 0)) {
    throw FileError(prefix, *problem + " Set TRAINYARD_CACHE to another folder.");
  }
  if (!fs::exists(prefix / "bin/pip") && !run_program({"python3", "-m", "venv", prefix})) {
    throw std::runtime_error("Fetching needs Python 3 with its venv module. On Debian: apt install python3-venv");
  }
  ::setenv("TMPDIR", downloads.c_str(), 1);
  std::vector<std::string> pip = {
      prefix / "bin/python", "-m", "pip", "install", "--disable-pip-version-check", "--no-cache-dir",
      "--only-binary=:all:"};
  // If PyTorch is already installed there, it failed to load.
  if (torch && LibTorch::in(prefix)) pip.emplace_back("--force-reinstall");
  if (torch) pip.push_back(fmt::format("torch=={}", built_with::kTorch));
  if (arrow) pip.push_back(fmt::format("pyarrow=={}", built_with::kPyarrow));
  const bool fetched = run_program(pip);
  fs::remove_all(downloads);
  if (!fetched) {
    throw std::runtime_error(
        "pip could not fetch the packages. Check the network, or set PIP_INDEX_URL to a mirror, and run "
        "`trainyard setup` again.");
  }
}

}  // namespace trainyard
