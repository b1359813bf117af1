#include "launch/prepare/automatic_values.h"

#include "base/files.h"
#include "base/json.h"
#include "base/versioned.h"
#include "recipe/settings.h"
#include "run/changes.h"

namespace trainyard {
namespace {

constexpr const char* kAutomaticValues = "control/automatic.json";

}  // namespace

void write_automatic_values(const Recipe& requested, const Recipe& resolved) {
  Json values = Json::object();
  const Json changes = differences(requested, resolved);
  for (const auto& [key, value] : changes.items()) {
    if (get_setting(requested, key) == "auto") values[key] = get_setting(resolved, key);
  }
  replace_file(resolved.output / kAutomaticValues, json_document(values));
}

void copy_automatic_values(const fs::path& run, const fs::path& branch) {
  if (fs::exists(run / kAutomaticValues)) replace_file(branch / kAutomaticValues, read_file(run / kAutomaticValues));
}

std::map<std::string, std::string> read_automatic_values(const fs::path& run) {
  if (!fs::exists(run / kAutomaticValues)) return {};
  return read_fields(run / kAutomaticValues,
                     [](const Json& json) { return json.get<std::map<std::string, std::string>>(); });
}

}  // namespace trainyard
