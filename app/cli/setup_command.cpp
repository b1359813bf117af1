#include <fmt/format.h>
#include <unistd.h>

#include <iostream>

#include "base/error.h"
#include "base/format.h"
#include "base/messages.h"
#include "base/process.h"
#include "base/system.h"
#include "built_with.h"
#include "commands.h"
#include "libraries/arrow.h"
#include "libraries/fetch.h"
#include "libraries/libtorch.h"
#include "libraries/search.h"

namespace trainyard::cli {
namespace {

/// Returns the error that prevents the engine from loading, if any.
std::optional<std::string> engine_problem() {
  try {
    load_engine(find_libtorch());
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

void fetch_what_is_missing(bool skip_prompt) {
  const std::optional<std::string> problem = engine_problem();
  if (!problem) {
    if (skip_prompt && !find_arrow()) fetch_libraries(/*torch=*/false, /*arrow=*/true);
    return;
  }
  // A download would not help, since the variable would still point at the same folder.
  if (environment("TRAINYARD_LIBTORCH")) throw InputError(*problem);
  const std::string offer = fmt::format("{} from PyPI into {}, where it takes {}", LibTorch::needed().name(),
                                        fetched_environment().string(), describe_bytes(kFetchedBytes));
  if (!skip_prompt && !user_agrees(fmt::format("Trainyard has no PyTorch to run with. Fetch {}?", offer))) {
    throw InputError(fmt::format("Nothing was fetched. `trainyard setup --fetch` gets {}.", offer));
  }
  fetch_libraries(/*torch=*/true, /*arrow=*/!find_arrow());
  // Test the download in a new process, since this one may have partly loaded the PyTorch that failed.
  exec_sibling("trainyard", {"setup", "--use", fetched_environment()});
}

}  // namespace

void setup(const Arguments& arguments) {
  if (!arguments.subject.empty()) {
    remember_libtorch(arguments.subject);
  } else {
    fetch_what_is_missing(arguments.fetch);
  }
  const LibTorch torch = find_libtorch();
  std::cout << fmt::format("Trainyard runs with {} in {}.\n", torch.name(), torch.folder.string());
  if (!find_arrow()) {
    print_notice(fmt::format("Parquet and Arrow files need pyarrow {}. `trainyard setup --fetch` downloads it.",
                             built_with::kPyarrow));
  }
}

}  // namespace trainyard::cli
