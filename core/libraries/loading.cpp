#include "libraries/loading.h"

#include <dlfcn.h>

#include <stdexcept>

#include "base/system.h"

namespace trainyard {
namespace {

void* checked(void* result) {
  if (result == nullptr) throw std::runtime_error(::dlerror());
  return result;
}

}  // namespace

void* load_entry(const std::vector<std::filesystem::path>& libraries, const char* module, const char* entry) {
  for (const std::filesystem::path& library : libraries) checked(::dlopen(library.c_str(), RTLD_LAZY));
  // RTLD_NOW, so that a symbol that another version lacks fails here and not in the middle of a run.
  return checked(::dlsym(checked(::dlopen(sibling_path(module).c_str(), RTLD_NOW)), entry));
}

}  // namespace trainyard
