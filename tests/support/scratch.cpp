#include "support/scratch.h"

#include "base/files.h"

namespace trainyard::testing {

std::filesystem::path Scratch::path() const { return folder_.path().toStdString(); }

std::filesystem::path Scratch::write(const std::filesystem::path& name, std::string_view content) {
  std::filesystem::path file = path() / name;
  std::filesystem::create_directories(file.parent_path());
  replace_file(file, content, Durability::kCached);
  return file;
}

}  // namespace trainyard::testing
