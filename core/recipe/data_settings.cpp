// The rows of the settings table for the `data` section. table.h explains a row.

#include "recipe/table.h"

namespace trainyard::table {
namespace {

using enum SettingType;

constexpr Condition kWithShuffledSpeech = {"with task speech and data.shuffle",
                                           [](const Recipe& r) { return kWithSpeech.holds(r) && r.data.shuffle; }};

// clang-format off
void add_clip_rows(Table& table) {
  table.add(+[](Recipe& r) -> auto& { return r.data.min_seconds; }, {
      .key = "data.min_seconds", .label = "Min clip duration",
      .help = "In seconds. Shorter clips are counted and left out.",
      .type = kNumber, .range = kNonNegative, .unit = "seconds"}, kWithSpeech);
  table.add(+[](Recipe& r) -> auto& { return r.data.max_seconds; }, {
      .key = "data.max_seconds", .label = "Max clip duration",
      .help = "In seconds. Longer clips are counted and left out. auto is 30, provided that at most 5% of the clips "
              "are longer.",
      .type = kNumber, .range = {.min = 0, .max = 3600, .excludes_min = true},
      .unit = "seconds", .automatic = "auto",
      .default_rule = [](const Recipe&) { return RuleDefault{30.0, "The length of Whisper's input window."}; }},
      kWithSpeech);
  table.add(+[](Recipe& r) -> auto& { return r.data.shuffle_window; }, {
      .key = "data.shuffle_window", .label = "Shuffle window",
      .help = "The shards are shuffled, then the utterances within each window of this size, so that reads stay close "
              "together.",
      .keywords = {"shuffle buffer", "buffer_size"},
      .type = kInteger, .range = kCountFromOne, .unit = "clips"}, kWithShuffledSpeech);
  table.add(+[](Recipe& r) -> auto& { return r.data.max_bad_share; }, {
      .key = "data.max_bad_share", .label = "Max fraction of bad clips",
      .help = "Bad utterances are counted, listed and left out. Above this fraction, the run does not start, or "
              "stops.",
      .type = kNumber, .range = kZeroToOne}, kWithSpeech);
}

}  // namespace

void add_data_section(Table& table) {
  table.add(+[](Recipe& r) -> auto& { return r.data.train; }, {
      .key = "data.train", .label = "Training data", .help = "A file, a folder, a glob, or a list of them.",
      .keywords = {"dataset", "train_dataset", "train_file", "data_files", "dataset_dir", "dataset_name"},
      .type = kPathList, .basic = true, .required = true});
  table.add(+[](Recipe& r) -> auto& { return r.data.weights; }, {
      .key = "data.weights", .label = "Mixing weights",
      .help = "One weight per entry of data.train: its fraction of the samples. Without weights, an epoch uses every "
              "sample once.",
      .keywords = {"interleave_probs", "mixture", "mix_strategy"},
      .type = kNumberList, .range = {.min = 0, .max = 1e15, .excludes_min = true},
      .comma_separated = true});
  table.add(+[](Recipe& r) -> auto& { return r.data.validation; }, {
      .key = "data.validation", .label = "Validation data",
      .help = "Data that is evaluated but never trained on. It selects the best checkpoint and gives the verdict.",
      .keywords = {"eval_dataset", "validation_file", "test set", "dev set", "eval split"},
      .type = kPathList, .basic = true});
  table.add(+[](Recipe& r) -> auto& { return r.data.validation_fraction; }, {
      .key = "data.validation_fraction", .label = "Validation split",
      .help = "The fraction of the training data to hold out for validation, instead of data.validation.",
      .keywords = {"val_size", "test_size", "train_test_split", "held-out", "validation_split_percentage",
                   "val_set_size", "eval split", "holdout"},
      .type = kNumber, .basic = true, .range = kZeroToBelowOne});
  table.add(+[](Recipe& r) -> auto& { return r.data.encoding; }, {
      .key = "data.encoding", .label = "Encoding",
      .help = "The text encoding of files without a byte-order mark, such as windows-1252 or gb18030. auto is UTF-8.",
      .keywords = {"charset"},
      .type = kText, .automatic = "auto"});
  table.add(+[](Recipe& r) -> auto& { return r.data.delimiter; }, {
      .key = "data.delimiter", .label = "Delimiter",
      .help = "The separator in CSV and TSV files: comma, semicolon, tab, pipe or a single character. auto detects it "
              "from the header.",
      .keywords = {"sep"},
      .type = kText, .automatic = "auto"}, kWithTextOnly);
  table.add(+[](Recipe& r) -> auto& { return r.data.columns; }, {
      .key = "data.columns", .label = "Columns",
      .help = "Maps roles to the dataset's fields if its format is not recognised, for example {prompt: question, "
              "response: answer}. Preference rows have the roles chosen and rejected, or label. A value may also be a text with fields, such as \"{category}: {reply}\".",
      .keywords = {"dataset_text_field", "column mapping", "formatting_func", "dataset_info", "fields"},
      .type = kTextMap, .basic = true}, kWithText);
  table.add(+[](Recipe& r) -> auto& { return r.data.system; }, {
      .key = "data.system", .label = "System prompt",
      .help = "The system message of each chat that has none of its own. Generation and exports use it too.",
      .keywords = {"default_system", "system message", "instruction"},
      .type = kText, .basic = true, .may_be_empty = true}, kWithChats);
  table.add(+[](Recipe& r) -> auto& { return r.data.exclude; }, {
      .key = "data.exclude", .label = "Excluded rows",
      .help = "A JSON Lines file of rows to leave out, matched by content. The data files are never edited.",
      .keywords = {"filter", "audit", "blocklist"},
      .type = kPath});
  // auto: choose_max_length() in job/defaults.cpp.
  table.add(+[](Recipe& r) -> auto& { return r.data.max_length; }, {
      .key = "data.max_length", .label = "Max sequence length",
      .help = "In tokens. A longer row is truncated or dropped, but pretrain cuts the text into windows of this "
              "length. With grpo it limits only the prompt. auto is the model's context length, and at most 1024 for pretrain.",
      .keywords = {"max_seq_length", "max_seq_len", "cutoff_len", "block_size", "model_max_length", "context length",
                   "sequence_len"},
      .type = kInteger, .basic = true, .range = {.min = 2, .max = 1e9},
      .unit = "tokens", .automatic = "auto"}, kWithText);
  table.add(+[](Recipe& r) -> auto& { return r.data.shuffle; }, {
      .key = "data.shuffle", .label = "Shuffle",
      .help = "Reshuffles the samples every epoch. Off keeps the file order.",
      .keywords = {"disable_shuffling", "shuffle_dataset"},
      .type = kBool});
  table.add(+[](Recipe& r) -> auto& { return r.data.drop_last; }, {
      .key = "data.drop_last", .label = "Drop last batch",
      .help = "Skips an epoch's last batch if it is smaller than the batch size.",
      .keywords = {"dataloader_drop_last"},
      .type = kBool});
  table.add(+[](Recipe& r) -> auto& { return r.data.on_bad_row; }, {
      .key = "data.on_bad_row", .label = "Invalid rows",
      .help = "error stops before training starts. skip leaves invalid rows out, and counts and lists them.",
      .keywords = {"malformed"},
      .type = kChoice, .choices = {"error", "skip"}});
  table.add(+[](Recipe& r) -> auto& { return r.data.on_long_row; }, {
      .key = "data.on_long_row", .label = "Overlong rows",
      .help = "cut truncates a row to data.max_length tokens. drop leaves the row out. Either way, such rows are "
              "counted and listed.",
      .keywords = {"truncation", "truncation_mode"},
      .type = kChoice, .choices = {"cut", "drop"}}, kWithChats);
  table.add(+[](Recipe& r) -> auto& { return r.data.skip_steps; }, {
      .key = "data.skip_steps", .label = "Steps to skip",
      .help = "Steps or ranges, such as 120-130, whose batches are skipped. Later steps keep their numbers.",
      .keywords = {"loss spike"},
      .type = kTextList, .live = true, .comma_separated = true});
  add_clip_rows(table);
}
// clang-format on

}  // namespace trainyard::table
