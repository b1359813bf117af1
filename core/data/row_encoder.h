#pragma once

#include <exception>
#include <functional>
#include <optional>
#include <string>

#include "data/document_parts.h"
#include "data/row_shapes.h"
#include "data/rows.h"

namespace trainyard {

/// Finds a file's rows and turns them into tokens and labels, as the recipe wants them.
class RowEncoder {
 public:
  /// Throws SettingError.
  RowEncoder(const Recipe& recipe, TextFormat format);

  /// Streams the file. `progress` hears what fraction has been read. Throws FileError where rows cannot be told apart.
  void read(const DataFile& file, const RowSink& take, const NoticeSink& notice,
            const std::function<void(double)>& progress) const;

  /// The whole row, however long; nothing for an empty document. Throws FileError. Safe to call from several threads.
  [[nodiscard]] LabelledTokens encode(const std::filesystem::path& file, RawRow row) const;

 private:
  void note_unused_fields(const DataFile& file, const RawRow& row, const NoticeSink& notice) const;
  [[nodiscard]] LabelledTokens encode_example(Example example) const;
  [[nodiscard]] LabelledTokens ended(LabelledTokens tokens) const;

  RowShapes shapes_;
  TextFormat format_;
  DocumentParts parts_;
  Task task_;
  std::string encoding_;
  std::optional<char> delimiter_;
  bool shows_tools_;
  bool shows_calls_;
};

}  // namespace trainyard
