#pragma once

#include <filesystem>
#include <optional>
#include <string>

#include "base/json.h"

// Reads and writes the chat templates in a model folder.

namespace trainyard::text {

struct TemplateSource {
  std::string text;
  /// A path or a built-in template's name, for error messages.
  std::string origin;
};

/// The two named templates that transformers selects automatically: "default" and "tool_use".
struct TemplateSources {
  std::optional<TemplateSource> plain;
  /// Used for chats with tools, if the model has a separate template for them.
  std::optional<TemplateSource> tool_use;
};

/// Throws FileError.
TemplateSource read_template(const std::filesystem::path& file);

/// Reads the folder's .jinja files, or else the templates in the tokenizer's `config`. Throws SettingError if there are
/// templates but no default.
TemplateSources read_chat_templates(const std::filesystem::path& folder, const Json& config);

/// Replaces the folder's templates.
void write_templates(const std::filesystem::path& folder, const TemplateSources& templates);

}  // namespace trainyard::text
