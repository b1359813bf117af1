#pragma once

#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "base/error.h"
#include "modalities/common/rows.h"
#include "modalities/text/3_row_to_example.h"
#include "model/model_spec.h"
#include "recipe/data_settings.h"
#include "text/chat/text_format.h"

// Reads a data file's rows as prompts to generate from. Each prompt is what training puts before the row's last reply.

namespace trainyard {

struct PromptRow {
  std::int64_t number = 0;  ///< Counts every row of the file, from 0.
  std::int64_t line = 0;
  /// The row's own fields, as one line of JSON that keeps their order and spelling. "{}" if it cannot be parsed.
  std::string fields = "{}";
  std::vector<Token> prompt;       ///< Fits the model, unless there is an `error`.
  std::optional<ErrorInfo> error;  ///< Why the row gives no prompt.

  // With PromptOptions::with_replies:
  std::string prompt_text;   ///< As RowContent::prompt.
  std::vector<Token> reply;  ///< The supervised tokens that follow `prompt`. Empty if the row has no reply.

  /// Returns `fields` with one more field at the end.
  [[nodiscard]] std::string with_field(const std::string& name, const Json& value) const;
};

struct PromptOptions {
  std::string system;  ///< Takes the place of data.system.
  bool raw = false;    ///< Applies no chat template, and not data.system.
  /// The field that the caller will add to each row. A file that already has it is rejected.
  std::string added_field;
  bool with_replies = false;
};

class PromptFile {
 public:
  /// Uses the recipe's task, data.columns, data.encoding and data.delimiter. Throws InputError.
  PromptFile(const std::filesystem::path& path, const Recipe& recipe, TextFormat format, Decoder decoder,
             PromptOptions options = {});

  /// Streams every row in order, bad ones included. `progress` receives the fraction read. Throws FileError if row
  /// boundaries cannot be found.
  void read(const std::function<void(PromptRow)>& take, const NoticeSink& notice = {},
            const std::function<void(double)>& progress = {}) const;

 private:
  [[nodiscard]] Json parse(RawRow raw, PromptRow& row) const;
  [[nodiscard]] std::vector<Token> encode(ParsedRow example) const;
  void add_reply(const ParsedRow& prompt, Json fields, PromptRow& row) const;
  [[nodiscard]] std::string notice_for(const ParsedRow& example, const std::vector<std::string>& unused) const;

  DataFile file_;
  ExampleParser parser_;
  DataSettings data_;
  Task task_;
  TextFormat without_template_;
  TextFormat format_;
  Decoder decoder_;
  PromptOptions options_;
};

}  // namespace trainyard
