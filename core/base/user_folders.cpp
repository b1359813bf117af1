#include "base/user_folders.h"

#include <pwd.h>
#include <unistd.h>

#include "base/files.h"
#include "base/system.h"

namespace trainyard {
namespace {

fs::path own_folder_in(const char* variable, const char* under_home) {
  return fs::absolute(environment(variable).value_or(home_folder() / under_home)) / "trainyard";
}

}  // namespace

fs::path home_folder() {
  if (const auto home = environment("HOME")) return *home;
  const passwd* user = ::getpwuid(::getuid());
  return user != nullptr ? user->pw_dir : "/";
}

fs::path cache_folder() {
  return fs::absolute(environment("TRAINYARD_CACHE").value_or(own_folder_in("XDG_CACHE_HOME", ".cache")));
}

fs::path config_folder() { return own_folder_in("XDG_CONFIG_HOME", ".config"); }

fs::path state_folder() { return own_folder_in("XDG_STATE_HOME", ".local/state"); }

}  // namespace trainyard
