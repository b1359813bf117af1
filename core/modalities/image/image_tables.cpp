#include "modalities/image/image_tables.h"

#include <fmt/format.h>

#include <algorithm>

#include "base/error.h"
#include "base/files.h"
#include "data/io/media_tables.h"
#include "data/io/paths.h"
#include "modalities/image/class_folders.h"

namespace trainyard {
namespace {

const MediaColumns& image_columns() {
  static const MediaColumns kColumns{.files = {"image", "img", "file_name", "image_file_name", "path", "file"},
                                     .others = {"label", "labels", "class", "category", "fine_label", "split"}};
  return kColumns;
}

/// Empty if there is none.
std::string label_column(const Json& fields) {
  for (const std::string& column : image_columns().others) {
    if (column != "split" && fields.contains(column)) return column;
  }
  return "";
}

LabelledImage image_of(const fs::path& table, const MediaRow& row) {
  LabelledImage image{.table = table, .line = row.line, .error = row.error};
  if (!image.error.empty()) return image;
  if (const std::string column = label_column(row.fields); column.empty()) {
    // Metadata that only adds captions to folders of classes.
    if (!row.bytes) image.class_name = fs::path(row.name).parent_path().filename().string();
  } else if (const Json& label = row.fields[column]; label.is_string()) {
    image.class_name = label;
  } else if (label.is_boolean() || label.is_number_integer()) {
    image.class_name = label.dump();
  }
  if (row.bytes) {
    image.bytes = *row.bytes;
  } else if (row.name.empty()) {
    image.error = R"(The row has no "image" or "file_name" with its image or the path to it.)";
  } else {
    image.file = table.parent_path() / row.name;
  }
  // A test set's labels are withheld as -1.
  if (image.error.empty() && (image.class_name.empty() || image.class_name == "-1")) {
    image.error = R"(The row has no "label" with the name or number of one class.)";
  }
  return image;
}

}  // namespace

std::vector<fs::path> image_tables_below(const fs::path& folder, SplitFilter& splits) {
  const std::vector<fs::path> files = files_below(folder);
  std::vector<fs::path> tables = metadata_among(files);
  if (tables.empty()) {
    std::ranges::copy_if(files, std::back_inserter(tables), [](const fs::path& file) {
      return is_arrow_table(file) && !file.filename().string().starts_with("cache-");
    });
    // A dataset card may have an image or two beside the tables.
    const auto is_in_class = [&](const fs::path& file) {
      return has_image_extension(file) && file.parent_path() != folder;
    };
    if (tables.empty() || std::ranges::any_of(files, is_in_class)) return {};
  }
  tables = splits.select(tables, [&](const fs::path& file) { return file.lexically_relative(folder); });
  if (tables.empty()) {
    throw SettingError(splits.key(), fmt::format("Nothing is left to train on. {}", splits.notices().front()));
  }
  return tables;
}

std::vector<std::string> read_image_table(const fs::path& table, const std::string& encoding, const SplitFilter& rows,
                                          SplitFilter& splits, const std::function<void(LabelledImage)>& sink) {
  const ClassNames names = read_media_rows(table, encoding, image_columns(), [&](const MediaRow& row) {
    if (rows.leaves_out_row(table, row.fields, row.name)) {
      splits.record_left_out(fmt::format("{}:{}", table.string(), row.line));
    } else {
      sink(image_of(table, row));
    }
  });
  return names.value(label_column(names), std::vector<std::string>());
}

}  // namespace trainyard
