#include "libraries/fetch.h"

#include <fmt/format.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include <cerrno>
#include <csignal>

#include "base/disk.h"
#include "base/error.h"
#include "base/files.h"
#include "base/system.h"
#include "built_with.h"
#include "libraries/libtorch.h"
#include "libraries/search.h"

namespace trainyard {
namespace {

/// The program ends when this process does, and its output goes to standard error.
bool succeeds(std::vector<std::string> words) {
  const std::vector<char*> arguments = pointers_to(words);
  const pid_t child = ::fork();
  if (child == 0) {
    ::prctl(PR_SET_PDEATHSIG, SIGINT);
    ::dup2(STDERR_FILENO, STDOUT_FILENO);
    ::execvp(arguments.front(), arguments.data());
    ::_exit(kExitFailed);
  }
  int status = -1;
  while (child > 0 && ::waitpid(child, &status, 0) < 0 && errno == EINTR) {
  }
  return status == 0;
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
  // pip holds the downloads until it has unpacked them all.
  if (const auto lack = lack_of_room(prefix, "Fetching PyTorch", torch ? kFetchedBytes * 3 / 2 : 0)) {
    throw FileError(prefix, *lack + " Name another folder in TRAINYARD_CACHE.");
  }
  if (!fs::exists(prefix / "bin/pip") && !succeeds({"python3", "-m", "venv", prefix})) {
    throw std::runtime_error("Fetching needs Python 3 with its venv module. On Debian: apt install python3-venv");
  }
  ::setenv("TMPDIR", downloads.c_str(), 1);
  std::vector<std::string> pip = {
      prefix / "bin/python", "-m", "pip", "install", "--disable-pip-version-check", "--no-cache-dir",
      "--only-binary=:all:"};
  // One that is there already does not load.
  if (torch && LibTorch::in(prefix)) pip.emplace_back("--force-reinstall");
  if (torch) pip.push_back(fmt::format("torch=={}", built_with::kTorch));
  if (arrow) pip.push_back(fmt::format("pyarrow=={}", built_with::kPyarrow));
  const bool fetched = succeeds(pip);
  fs::remove_all(downloads);
  if (!fetched) {
    throw std::runtime_error(
        "pip could not fetch it. Check the network, or name a mirror in PIP_INDEX_URL, and run `trainyard setup` "
        "again.");
  }
}

}  // namespace trainyard
