#pragma once

#include <filesystem>

// Which split a file belongs to by its name. A name is split into words much as the datasets library does it:
// test-00000.parquet, testData.csv and dev/a.wav name a split, and contest.jsonl does not. `relative` is a file's path
// below the folder that the user named.

namespace trainyard {

bool is_training_split(const std::filesystem::path& relative);
bool is_validation_split(const std::filesystem::path& relative);

/// The outermost name that tells one split decides, so that train/test_tube/1.jpg is for training. In a file's name
/// that tells two, the last decides.
bool is_held_out_split(const std::filesystem::path& relative);

}  // namespace trainyard
