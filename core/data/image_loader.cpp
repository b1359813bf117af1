#include <fmt/format.h>

#include <algorithm>
#include <exception>
#include <map>
#include <span>

#include "base/error.h"
#include "base/files.h"
#include "base/in_parallel.h"
#include "data/class_folders.h"
#include "data/idx.h"
#include "data/image_samples.h"
#include "data/loaders.h"
#include "data/paths.h"
#include "data/pictures.h"
#include "data/row_report.h"
#include "recipe/recipe.h"

namespace trainyard {
namespace {

/// Makes samples of one source after another.
class Loader {
 public:
  Loader(ImageFormat format, std::string key, BadRowPolicy on_bad_row)
      : format_(std::move(format)),
        key_(std::move(key)),
        on_bad_row_(on_bad_row),
        takes_new_classes_(format_.classes.empty()) {
    for (const std::string& name : format_.classes) labels_by_name_.emplace(name, std::ssize(labels_by_name_));
  }

  void add_idx(const fs::path& path) {
    if (!looks_like_idx(path)) {
      throw FileError(path, "Expected an IDX images file, or a folder with a folder of pictures for each class.");
    }
    const Pixels pixels = read_idx_images(path, format_.side);
    const auto numbers = read_idx_labels(path, std::ssize(pixels) / format_.picture_bytes());
    if (!numbers) {
      const std::optional<fs::path> name = idx_labels_name(path);
      throw FileError(path, name ? fmt::format("Its labels are missing. Put {} beside it, plain or as .gz.",
                                               name->filename().string())
                                 : "Its labels cannot be found. Name the pair as MNIST does: NAME-images-idx3-ubyte "
                                   "and NAME-labels-idx1-ubyte.");
    }
    // Every number up to the largest is a class, so that each label is the model's output of that number.
    const int largest = std::ranges::max(*numbers);
    for (int number = 0; takes_new_classes_ && number <= largest; ++number) label_of(std::to_string(number), path);
    for (const int number : *numbers) labels_.push_back(label_of(std::to_string(number), path));
    pixels_.insert(pixels_.end(), pixels.begin(), pixels.end());
    for (std::int64_t picture = 1; picture <= std::ssize(*numbers); ++picture) origins_.add(path, picture);
  }

  void add_folder(const fs::path& root, const ProgressSink& progress) {
    constexpr std::size_t kPicturesAtOnce = 256;
    const ClassFolders found = list_class_folders(root);
    ignored_.insert(ignored_.end(), found.ignored.begin(), found.ignored.end());
    const std::span<const PictureFile> files = found.pictures;
    for (std::size_t done = 0; done < files.size(); done += kPicturesAtOnce) {
      if (progress) progress({"Reading pictures", static_cast<std::int64_t>(done), std::ssize(files)});
      add_pictures(files.subspan(done, std::min(kPicturesAtOnce, files.size() - done)), root);
    }
  }

  void end_source() { source_ends_.push_back(std::ssize(labels_)); }

  Loaded finish() {
    std::vector<std::string> notices;
    if (skipped_.count > 0) notices.push_back(skip_sentence(skipped_, "picture"));
    if (!ignored_.empty()) {
      const std::string others = ignored_.size() > 1 ? fmt::format(" and {} more", ignored_.size() - 1) : "";
      notices.push_back(fmt::format("Ignored what is no picture by its name, or holds none: {}{}.",
                                    ignored_.front().string(), others));
    }
    const RowReport report{.read = std::ssize(labels_) + skipped_.count, .malformed = skipped_};
    return {std::make_unique<ImageSamples>(std::move(format_), std::move(pixels_), std::move(labels_)), notices,
            [origins = std::move(origins_)](std::int64_t index) { return origins.at(index); }, std::move(source_ends_),
            report};
  }

 private:
  std::int64_t label_of(const std::string& name, const fs::path& source) {
    if (const auto known = labels_by_name_.find(name); known != labels_by_name_.end()) return known->second;
    if (!takes_new_classes_) {
      throw SettingError(key_, fmt::format("{} has the class '{}', but the model has only the classes of its first "
                                           "training data: {}.",
                                           source.string(), name, list_classes(format_.classes)));
    }
    format_.classes.push_back(name);
    return labels_by_name_[name] = std::ssize(format_.classes) - 1;
  }

  void add_pictures(std::span<const PictureFile> files, const fs::path& root) {
    std::vector<Pixels> pictures(files.size());
    std::vector<std::exception_ptr> failures(files.size());
    in_parallel(files.size(), [&](std::size_t i) {
      try {
        pictures[i] = read_picture(files[i].path, format_.side);
      } catch (...) {
        failures[i] = std::current_exception();
      }
    });
    for (std::size_t i = 0; i < files.size(); ++i) {
      if (failures[i]) {
        if (on_bad_row_ == BadRowPolicy::kError) std::rethrow_exception(failures[i]);
        skipped_.add(note_of(failures[i], files[i].path));
      } else {
        labels_.push_back(label_of(files[i].class_name, root));
        pixels_.insert(pixels_.end(), pictures[i].begin(), pictures[i].end());
        origins_.add(files[i].path, 0);
      }
    }
  }

  ImageFormat format_;
  std::string key_;
  BadRowPolicy on_bad_row_;
  bool takes_new_classes_;
  std::map<std::string, std::int64_t> labels_by_name_;
  Pixels pixels_;
  std::vector<std::int64_t> labels_;
  SampleOrigins origins_;
  std::vector<std::int64_t> source_ends_;
  RowTally skipped_;
  std::vector<fs::path> ignored_;
};

}  // namespace

Loaded load_samples(const ImageFormat& format, const Recipe& recipe, const std::string& key,
                    const std::vector<fs::path>& sources, const ProgressSink& progress) {
  Loader loader(format, key, recipe.data.on_bad_row);
  for (const fs::path& source : sources) {
    for (const fs::path& match : expand_sources(key, {source})) {
      if (is_folder(match)) {
        loader.add_folder(match, progress);
      } else {
        loader.add_idx(match);
      }
    }
    loader.end_source();
  }
  return loader.finish();
}

}  // namespace trainyard
