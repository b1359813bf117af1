#include "predict_output.h"

#include <fcntl.h>
#include <fmt/format.h>
#include <sys/file.h>
#include <unistd.h>

#include <cerrno>
#include <iostream>
#include <set>
#include <system_error>
#include <tuple>
#include <utility>

#include "base/error.h"
#include "data/io/paths.h"
#include "terminal/streams.h"

namespace trainyard::engine {

PredictOutput::PredictOutput(const Arguments& arguments, ProgressLine& line)
    : progress_(line), input_(arguments.file), overwrites_(arguments.overwrite), path_(arguments.out) {
  if (path_ == "-" || path_ == "/dev/stdout") path_.clear();
  if (path_.empty()) {
    if (::fcntl(STDOUT_FILENO, F_GETFD) < 0) throw InputError("Standard output is closed. Name a file with --out.");
    return;
  }
  if (is_folder(path_) || !path_.has_filename()) throw FileError(path_, "--out must name a file, not a folder.");
  std::error_code missing;
  if (fs::is_other(path_, missing)) return;
  if (fs::is_symlink(path_, missing)) path_ = fs::weakly_canonical(path_);
  partial_ = path_.string() + ".partial";
  require_replaceable(path_);
  require_replaceable(partial_);
  const std::set<std::string> other_formats = {".csv", ".tsv", ".xlsx", ".parquet", ".arrow", ".gz", ".zst"};
  if (other_formats.contains(extension(path_))) {
    throw FileError(path_, "The output is uncompressed JSON Lines. Give --out a name that ends in .jsonl.");
  }
  if (::access(fs::absolute(path_).parent_path().c_str(), W_OK | X_OK) != 0) {
    throw FileError(path_, fmt::format("Cannot write in its folder: {}.", std::generic_category().message(errno)));
  }
}

PredictOutput::~PredictOutput() {
  if (file_ && !partial_.empty() && lines_ == 0) ::unlink(partial_.c_str());
}

void PredictOutput::require_replaceable(const fs::path& path) const {
  std::error_code missing;
  if (fs::equivalent(path, input_, missing)) throw FileError(path, "This is the input file. Give --out another name.");
  if (overwrites_ || !fs::exists(path, missing) || fs::is_empty(path, missing)) return;
  throw FileError(path, fmt::format("{}. Give --out another name, or add --overwrite to replace it.",
                                    path == partial_ ? "This file has the rows of an unfinished `predict`"
                                                     : "This file already exists"));
}

void PredictOutput::open() {
  if (path_.empty()) return;
  File file = File::append(partial_.empty() ? path_ : partial_);
  if (!partial_.empty()) {
    if (::flock(file.descriptor(), LOCK_EX | LOCK_NB) != 0 && errno == EWOULDBLOCK) {
      throw FileError(path_, "Another `predict` is writing this file. Give --out another name.");
    }
    require_replaceable(partial_);
    fs::resize_file(partial_, 0);
  }
  file_ = std::move(file);
}

void PredictOutput::write_line(std::string line) {
  line += '\n';
  if (!file_) {
    if (supports_ansi(std::cout)) progress_.clear();
    std::cout << line;
    flush_output();
  } else {
    try {
      file_->write(line);
    } catch (const std::system_error&) {
      std::ignore = ::ftruncate(file_->descriptor(), bytes_);
      throw;
    }
  }
  ++lines_;
  bytes_ += std::ssize(line);
}

void PredictOutput::finish() {
  if (!file_ || partial_.empty()) return;
  file_->sync();
  // The file may have appeared since the start.
  require_replaceable(path_);
  fs::rename(partial_, path_);
  file_.reset();
}

std::string PredictOutput::describe_kept() const {
  if (partial_.empty() || lines_ == 0) return "";
  return fmt::format("{} has the first {} of the rows.", partial_.string(), lines_);
}

}  // namespace trainyard::engine
