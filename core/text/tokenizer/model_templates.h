#pragma once

#include <filesystem>
#include <optional>
#include <string>

#include "base/json.h"

namespace trainyard::text {

struct TemplateSource {
  std::string text;
  /// For messages: a path, or a built-in template's name.
  std::string origin;
};

/// Of a model's named templates, the two that transformers takes unasked.
struct TemplateSources {
  std::optional<TemplateSource> plain;
  /// For chats that name tools, where the model has a template of its own for those.
  std::optional<TemplateSource> tool_use;
};

/// Throws FileError.
TemplateSource read_template(const std::filesystem::path& file);

/// From the folder's .jinja files, or else from its tokenizer's `config`. Throws SettingError where there are several
/// and none is the default.
TemplateSources own_templates(const std::filesystem::path& folder, const Json& config);

/// Replaces the folder's templates.
void write_templates(const std::filesystem::path& folder, const TemplateSources& templates);

}  // namespace trainyard::text
