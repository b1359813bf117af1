#include <fmt/format.h>
#include <unistd.h>

#include <iostream>

#include "base/error.h"
#include "base/system.h"
#include "base/wording.h"
#include "built_with.h"
#include "commands.h"
#include "libraries/arrow.h"
#include "libraries/fetch.h"
#include "libraries/libtorch.h"
#include "libraries/search.h"

namespace trainyard::cli {
namespace {

/// Why the engine cannot start, if it cannot.
std::optional<std::string> engine_problem() {
  try {
    load_engine();
    return std::nullopt;
  } catch (const InputError& error) {
    return error.what();
  }
}

bool user_agrees(const std::string& question) {
  if (::isatty(STDIN_FILENO) != 1) return false;
  std::cerr << question << " [Y/n] ";
  std::string answer;
  return std::getline(std::cin, answer) && (answer.empty() || answer.starts_with('y') || answer.starts_with('Y'));
}

}  // namespace

void setup(const Arguments& arguments) {
  if (!arguments.subject.empty()) remember_libtorch(arguments.subject);
  const std::optional<std::string> problem = engine_problem();
  // Fetching would not change what a named folder holds.
  if (problem && (!arguments.subject.empty() || environment("TRAINYARD_LIBTORCH"))) throw InputError(*problem);
  const std::string offer = fmt::format("{} from PyPI into {}, where it takes {}", LibTorch::needed().name(),
                                        fetched_environment().string(), describe_bytes(kFetchedBytes));
  if (problem && !arguments.fetch && !user_agrees(fmt::format("Trainyard has no PyTorch to run with. Fetch {}?", offer))) {
    throw InputError(fmt::format("Nothing was fetched. `trainyard setup --fetch` gets {}.", offer));
  }
  if (problem || (arguments.fetch && !find_arrow())) {
    fetch_libraries(problem.has_value(), !find_arrow());
    // A fresh process, since this one may have loaded a part of the PyTorch that did not work.
    if (problem) become_sibling("trainyard", {"setup", "--use", fetched_environment()});
  }
  const LibTorch torch = find_libtorch();
  std::cout << fmt::format("Trainyard runs with {} in {}.\n", torch.name(), torch.folder.string());
  if (!find_arrow()) {
    std::cerr << fmt::format("note: Parquet and Arrow files need pyarrow {}, which `trainyard setup --fetch` gets.\n",
                             built_with::kPyarrow);
  }
}

}  // namespace trainyard::cli
