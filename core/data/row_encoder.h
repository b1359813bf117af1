#pragma once

#include <functional>
#include <optional>
#include <string>

#include "data/document_parts.h"
#include "data/encoded_row.h"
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

  /// Fills in what the row gives. Throws FileError. Safe to call from several threads.
  void encode(const DataFile& file, RawRow raw, EncodedRow& row) const;

 private:
  [[nodiscard]] std::vector<LabelledTokens> encode_example(Example example) const;
  [[nodiscard]] std::vector<LabelledTokens> encode_chat(Chat chat) const;
  [[nodiscard]] LabelledTokens ended(LabelledTokens tokens) const;

  RowShapes shapes_;
  TextFormat format_;
  DocumentParts parts_;
  Task task_;
  std::string encoding_;
  std::optional<char> delimiter_;
  std::int64_t max_length_;
};

}  // namespace trainyard
