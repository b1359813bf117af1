#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

namespace trainyard::engine {

/// The command line as plain values. Each command reads the members that it has flags for.
struct Arguments {
  std::string command;
  std::string subject;  ///< The recipe, run or model.
  std::string from;     ///< Empty: the command's default.
  std::string base_model;

  std::vector<std::string> overrides;
  std::string into;
  bool resume_if_present = false;
  bool allow_changed_inputs = false;
  std::int64_t steps = 0;

  std::string format;
  std::string out;
  std::string dtype;
  std::string base_name;
  std::int64_t max_shard_bytes = 5'000'000'000;

  std::string file;  ///< The data file of `predict`.
  std::string field = "prediction";
  std::int64_t batch_size = 0;  ///< 0: chosen for the device.
  bool overwrite = false;

  std::vector<std::string> inputs;  ///< Images or audio files.
  std::int64_t beams = 1;
  std::string prompt;
  std::string system;
  std::int64_t max_new_tokens = 256;
  std::optional<std::int64_t> context;
  std::optional<double> temperature;
  std::optional<std::int64_t> top_k;
  std::optional<double> top_p;
  std::optional<double> repetition_penalty;
  std::optional<std::int64_t> seed;
  std::vector<std::string> stops;
  std::string device = "auto";
  std::string precision = "auto";
  std::string logits;
  bool base = false;
  bool raw = false;
  bool json = false;
};

/// Returns nothing if it printed the help or the version. Throws InputError.
std::optional<Arguments> parse_arguments(int argc, const char* const* argv);

}  // namespace trainyard::engine
