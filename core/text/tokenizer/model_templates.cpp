#include "text/tokenizer/model_templates.h"

#include <fmt/format.h>

#include "base/error.h"
#include "base/files.h"
#include "text/tokenizer/tokenizer_config.h"
#include "text/unicode.h"

namespace trainyard::text {
namespace {

constexpr const char* kPlainFile = "chat_template.jinja";
constexpr const char* kToolUseFile = "additional_chat_templates/tool_use.jinja";
constexpr const char* kProcessorTemplateFile = "chat_template.json";

std::optional<TemplateSource> template_if_present(const fs::path& file) {
  return fs::exists(file) ? std::optional(read_template(file)) : std::nullopt;
}

/// `templates` is a string, a list of {name, template}, or an object keyed by name.
std::optional<TemplateSource> named_template(const Json& templates, const std::string& name, const fs::path& file) {
  Json found = name == "default" && templates.is_string() ? templates : Json();
  if (templates.is_object()) found = templates.value(name, Json());
  for (const Json& entry : templates) {
    if (entry.is_object() && entry.value("name", Json()) == name) found = entry.value("template", Json());
  }
  if (!found.is_string()) return std::nullopt;
  return TemplateSource{.text = found.get<std::string>(), .origin = file.string()};
}

/// Returns the "chat_template" field and its file. A vision-language model may have it only in its processor's files.
std::pair<Json, fs::path> listed_templates(const fs::path& folder, const Json& config) {
  std::pair<Json, fs::path> found{config.value("chat_template", Json()), folder / kConfigFile};
  for (const char* name : {kProcessorTemplateFile, "processor_config.json"}) {
    if (folder.empty() || (!found.first.is_null() && found.first != Json(""))) break;
    found = {read_object_if_present(folder / name).value("chat_template", Json()), folder / name};
  }
  return found;
}

void write_template(const fs::path& file, const std::optional<TemplateSource>& source) {
  if (!source) {
    fs::remove(file);
    return;
  }
  fs::create_directories(file.parent_path());
  replace_file(file, source->text);
}

}  // namespace

TemplateSource read_template(const fs::path& file) {
  std::string text = read_file(file);
  if (!is_utf8(text) || text.find('\0') != std::string::npos) {
    throw FileError(file, "This template is not in UTF-8. Save it as UTF-8.");
  }
  // A byte-order mark would otherwise be rendered at the start of every chat.
  if (text.starts_with("\uFEFF")) text.erase(0, 3);
  return {.text = std::move(text), .origin = file.string()};
}

TemplateSources read_chat_templates(const fs::path& folder, const Json& config) {
  TemplateSources found;
  if (!folder.empty()) {
    found = {.plain = template_if_present(folder / kPlainFile), .tool_use = template_if_present(folder / kToolUseFile)};
  }
  if (!found.plain && !found.tool_use) {
    const auto [listed, file] = listed_templates(folder, config);
    if (listed.is_null() || listed == Json("")) return {};
    found = {.plain = named_template(listed, "default", file), .tool_use = named_template(listed, "tool_use", file)};
  }
  if (!found.plain) {
    throw SettingError("model.template", fmt::format("{} has no chat template named 'default'. Save the one that you "
                                                     "want as a .jinja file, and set model.template to that file.",
                                                     folder.string()));
  }
  return found;
}

void write_templates(const fs::path& folder, const TemplateSources& templates) {
  write_template(folder / kPlainFile, templates.plain);
  write_template(folder / kToolUseFile, templates.tool_use);
  // transformers' processors would prefer it.
  fs::remove(folder / kProcessorTemplateFile);
}

}  // namespace trainyard::text
