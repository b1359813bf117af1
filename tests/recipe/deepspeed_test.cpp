#include <fmt/format.h>

#include <QTest>

#include "base/error.h"
#include "base/random.h"
#include "recipe/import/deepspeed.h"
#include "recipe/import/hjson.h"
#include "recipe/settings.h"
#include "recipe/yaml/recipe_yaml.h"
#include "support/registry.h"
#include "support/scratch.h"

namespace trainyard {
namespace {

using testing::input_error_of;
using testing::Scratch;
using Strings = std::vector<std::string>;

constexpr const char* kBatch = "train_batch_size: 8\n";
constexpr const char* kOnlyAccumulation = R"(train_batch_size: "auto", gradient_accumulation_steps: 4)";

constexpr const char* kTrainerStyle = R"({
  "train_batch_size": "auto", "train_micro_batch_size_per_gpu": "auto", "gradient_accumulation_steps": "auto",
  "gradient_clipping": "auto", "steps_per_print": 2000, "wall_clock_breakdown": false,
  "fp16": {"enabled": "auto", "loss_scale": 0, "loss_scale_window": 1000, "initial_scale_power": 16},
  "bf16": {"enabled": "auto"},
  "optimizer": {"type": "AdamW", "params": {"lr": "auto", "betas": "auto", "eps": "auto", "weight_decay": "auto"}},
  "scheduler": {"type": "WarmupDecayLR", "params": {"warmup_min_lr": "auto", "warmup_max_lr": "auto",
                                                    "warmup_num_steps": "auto", "total_num_steps": "auto"}},
  "zero_optimization": {"stage": 3, "offload_optimizer": {"device": "cpu", "pin_memory": true},
                        "offload_param": {"device": "cpu"}, "reduce_bucket_size": "auto", "sub_group_size": 1e9}
})";

struct Finalized {
  Recipe recipe;
  std::string notices;
};

/// `overrides` are separated by spaces. There is one rank unless they set parallel.ranks.
Finalized finalize(const std::string& config, const QString& overrides = {}) {
  Scratch scratch;
  Strings all = {"model.source=owner/name", "data.train=rows.jsonl", "parallel.ranks=1",
                 "deepspeed=" + scratch.write("ds.json", config).string()};
  for (const QString& word : overrides.split(' ', Qt::SkipEmptyParts)) all.push_back(word.toStdString());
  Recipe recipe = read_recipe({}, all);
  // Round-trip through YAML with every setting explicit, as the window saves it.
  recipe = parse_recipe(recipe_to_yaml(recipe), "/");
  const Strings notices = finalize_deepspeed(recipe, read_deepspeed_config(recipe.deepspeed));
  return {recipe, fmt::format("{}", fmt::join(notices, "\n"))};
}

void add_columns() {
  QTest::addColumn<QString>("config");
  QTest::addColumn<QString>("overrides");
  QTest::addColumn<QString>("expected");
}

void row(const QString& config, const char* overrides, const char* expected) {
  QTest::addRow("%s", qPrintable(config.simplified().right(150) + " | " + overrides))
      << config << overrides << expected;
}

void batched_row(const char* config, const char* overrides, const char* expected) {
  row(QString(kBatch) + config, overrides, expected);
}

Json random_value(RandomKey key, int depth) {
  static const Strings kTexts = {"",   "auto", "a b", "# no",  "// no", "/* no", "'",
                                 "\"", "\\",   "}",   "é日😀", "\n\t",  "1"};
  const auto pick = [&](const char* name, std::uint64_t count) { return key.with(name).bits() % count; };
  const std::array<Json, 6> scalars = {Json(),
                                       pick("bool", 2) == 0,
                                       static_cast<std::int64_t>(pick("whole", 2000)) - 1000,
                                       std::pow(10.0, 30 * key.uniform() - 15),
                                       kTexts[pick("text", kTexts.size())],
                                       -key.uniform()};
  if (depth > 0 && (depth > 3 || pick("kind", 2) == 0)) return scalars.at(pick("scalar", scalars.size()));
  Json value = depth == 0 || pick("shape", 2) == 0 ? Json::object() : Json::array();
  for (auto count = static_cast<std::int64_t>(pick("count", 5)); count > 0; --count) {
    const Json part = random_value(key.with(count), depth + 1);
    if (value.is_array()) value.push_back(part);
    if (value.is_object()) value[kTexts[key.with(count).with("name").bits() % kTexts.size()]] = part;
  }
  return value;
}

/// Dumps the value as Hjson, with random comments and with commas randomly removed or added.
std::string loosened(const Json& value, RandomKey key) {
  static const Strings kEndings = {"\n", " # \"{\n", " // ]\n", " /* ,\n */\n", "\r\n\n"};
  std::string text;
  std::istringstream lines(value.dump(2));
  for (std::string line; std::getline(lines, line); key = key.with("next")) {
    if (line.ends_with(',')) line.pop_back();
    const bool ends_item = line.starts_with(' ') && !line.ends_with('{') && !line.ends_with('[');
    text += line + (ends_item && key.bits() % 2 == 0 ? "," : "") + kEndings[key.with("end").bits() % kEndings.size()];
  }
  return text;
}

}  // namespace

class DeepSpeedTest : public QObject {
  Q_OBJECT
 private slots:
  void aConfigFillsTheSettings_data() {
    add_columns();
    const char* both = "train_micro_batch_size_per_gpu: 2\ngradient_accumulation_steps: 3";
    row(both, "parallel.ranks=4", "train.batch_size=24 train.micro_batch_size=2");
    row(both, "parallel.ranks=4 parallel.pipeline=2", "train.batch_size=12");
    row(both, "train.batch_size=6", "train.batch_size=6");
    row("train_micro_batch_size_per_gpu: 2", "parallel.ranks=3", "train.batch_size=6");
    row("train_micro_batch_size_per_gpu: 2", "train.batch_size=10", "train.batch_size=10");
    row("gradient_accumulation_steps: 2", "train.batch_size=10", "train.micro_batch_size=5");
    batched_row("", "parallel.ranks=2",
                "train.micro_batch_size=4 train.precision=fp32 train.clip_norm=1 parallel.zero=0 schedule.type=cosine");
    batched_row("gradient_accumulation_steps: 2", "parallel.ranks=2", "train.micro_batch_size=2");
    batched_row("", "train.clip_norm=2 parallel.zero=3 parallel.placement=auto train.precision=bf16",
                "train.clip_norm=2 parallel.zero=3 parallel.placement=auto train.precision=bf16");
    row(kOnlyAccumulation, "parallel.ranks=3", "train.batch_size=auto train.micro_batch_size=auto");
    row(kOnlyAccumulation, "parallel.ranks=3 train.micro_batch_size=2", "train.batch_size=24");
    batched_row(R"(optimizer: {type: "Adam", params: {lr: 0.5}}, scheduler: {type: "WarmupLR"})",
                "train.batch_size=auto optimizer.lr=auto schedule.warmup_steps=auto",
                "train.batch_size=8 optimizer.lr=0.5 schedule.warmup_steps=1000");
    row("train_batch_size: 1.6e1", "", "train.batch_size=16");

    row(kTrainerStyle, "",
        "train.batch_size=auto train.micro_batch_size=auto train.precision=auto train.clip_norm=1 optimizer.lr=auto "
        "schedule.warmup_steps=auto "
        "schedule.type=warmup_decay schedule.total_steps=auto parallel.zero=3 parallel.placement=cpu deepspeed=");
    row(kTrainerStyle,
        "optimizer.lr=0.5 train.precision=fp16 train.micro_batch_size=3 parallel.ranks=2 model.lora=true",
        "optimizer.lr=0.5 train.precision=fp16 train.batch_size=6 optimizer.decay_all=true");
    row(kTrainerStyle, "schedule.warmup_ratio=0.25 optimizer.weight_decay=0.1 parallel.zero=auto",
        "schedule.warmup_ratio=0.25 optimizer.weight_decay=0.1 parallel.zero=3");

    batched_row(R"(optimizer: {type: "Adam"})", "",
                "optimizer.type=adamw optimizer.lr=0.001 schedule.type=constant schedule.warmup_steps=0");
    batched_row(R"(optimizer: {type: "adam", params: {adam_w_mode: false, eps: 1e-6, weight_decay: 0.2}})", "",
                "optimizer.type=adam optimizer.eps=1e-6 optimizer.weight_decay=0.2");
    batched_row(R"(optimizer: {type: "AdamW", params: {adam_w_mode: false, torch_adam: true}})", "",
                "optimizer.type=adamw optimizer.weight_decay=0.01");
    batched_row(R"(optimizer: {type: "SGD", params: {lr: 0.1, momentum: 0.9, nesterov: false}})", "",
                "optimizer.type=sgd optimizer.momentum=0.9 optimizer.lr=0.1");
    batched_row(R"(optimizer: {type: "Adam", params: {lr: 0.5}}, scheduler: {type: "WarmupLR"})", "",
                "optimizer.lr=0.5 schedule.warmup_steps=1000 schedule.warmup_shape=log");
    batched_row(R"(optimizer: {type: "Adam", params: {lr: 0.5}},
                   scheduler: {type: "WarmupDecayLR", params: {total_num_steps: 9}})",
                "", "optimizer.lr=0.001");
    batched_row(R"(scheduler: {type: "WarmupLR"})", "optimizer.lr=0.25", "optimizer.lr=0.25");
    batched_row("gradient_clipping: 0", "optimizer.weight_decay=0.1", "optimizer.decay_all=false train.clip_norm=0");
    batched_row(R"(optimizer: {type: "AdamW", params: {lr: "auto"}})", "schedule.warmup_steps=7",
                "schedule.type=cosine schedule.warmup_steps=7 optimizer.decay_all=true");
    batched_row(R"(optimizer: {type: "Adam", params: {lr: 0.5}},
                   scheduler: {type: "WarmupLR", params: {warmup_max_lr: "auto"}})",
                "", "optimizer.lr=0.5");
    batched_row(R"(scheduler: {type: "WarmupLR", params: {warmup_max_lr: [0.2, 0.2], warmup_min_lr: [0.1]}})", "",
                "optimizer.lr=0.2 schedule.warmup_min_lr=0.1");

    batched_row("bfloat16: {enabled: true}", "", "train.precision=bf16");
    batched_row(R"(fp16: {enabled: "auto"})", "", "train.precision=fp32");
    batched_row("fp16: {enabled: true, loss_scale: 128, initial_scale_power: 3}", "",
                "train.precision=fp16 train.loss_scale.dynamic=false train.loss_scale.initial=128");
    batched_row(
        "fp16: {enabled: true, initial_scale_power: 11, loss_scale_window: 5e2, hysteresis: 3, "
        "consecutive_hysteresis: true, min_loss_scale: 4}",
        "",
        "train.loss_scale.initial=2048 train.loss_scale.window=500 train.loss_scale.hysteresis=3 "
        "train.loss_scale.consecutive_hysteresis=true train.loss_scale.min=4");
    batched_row("zero_optimization: true", "", "parallel.zero=1");
    batched_row("zero_optimization: {stage: 2, cpu_offload: true}", "", "parallel.placement=cpu");
    batched_row(R"(zero_optimization: {stage: 2, offload_param: {device: "cpu"}})", "", "parallel.placement=device");
    batched_row("dataloader_drop_last: true\namp: {enabled: false, opt_level: 'O1'}", "", "data.drop_last=true");
  }

  void aConfigFillsTheSettings() {
    QFETCH(QString, config);
    QFETCH(QString, overrides);
    QFETCH(QString, expected);
    const Recipe recipe = finalize(config.toStdString(), overrides).recipe;
    for (const QString& pair : expected.split(' ')) {
      const QString key = pair.section('=', 0, 0);
      QCOMPARE(key + "=" + QString::fromStdString(get_setting(recipe, key.toStdString())), pair);
    }
  }

  void unsupportedConfigsAreRejected_data() {
    add_columns();
    batched_row("", "train.batch_size=4", "[train.batch_size] 4 contradicts");
    batched_row("gradient_clipping: 0.5", "train.clip_norm=1", "which has gradient_clipping: 0.5");
    batched_row("bf16: {enabled: true}", "train.precision=fp32", "[train.precision] fp32 contradicts");
    batched_row("fp16: {enabled: false}", "train.precision=fp16", "which has fp16.enabled: false");
    batched_row("zero_optimization: {stage: 2}", "parallel.zero=3", "[parallel.zero] 3 contradicts");
    batched_row(R"(scheduler: {type: "WarmupLR", params: {warmup_num_steps: 5}})", "schedule.warmup_ratio=0.1",
                "[schedule.warmup_ratio] 0.1 contradicts");

    batched_row("", "parallel.ranks=3", "8 is not an integer x 1 x 3");
    batched_row("train_micro_batch_size_per_gpu: 3", "", "8 is not 3 x an integer x 1");
    batched_row("train_micro_batch_size_per_gpu: 2, gradient_accumulation_steps: 2", "", "8 is not 2 x 2 x 1");
    row("gradient_accumulation_steps: 2", "", "The config needs train_batch_size");
    row("{}", "", "The config needs train_batch_size");
    row("train_batch_size: 0", "", "train_batch_size: Expected an integer from 1");
    row("train_batch_size: CONFIG_GBSIZE,", "", "but found \"CONFIG_GBSIZE,\"");
    row("train_micro_batch_size_per_gpu: 1e9, gradient_accumulation_steps: 1e9", "parallel.ranks=64", "more than");

    batched_row("fp16: {enabled: true}, bf16: {enabled: true}", "", "bf16 is enabled too");
    batched_row(R"(fp16: {enabled: "false"})", "", "fp16.enabled: Expected true or false");
    batched_row("fp16: true", "", "fp16: Expected an object");
    batched_row(R"(optimizer: {type: "Lamb"})", "", "but not \"Lamb\"");
    batched_row("optimizer: {params: {lr: 1}}", "", "optimizer.type: Expected a name");
    batched_row(R"(optimizer: {type: "Adam", params: {amsgrad: true}})", "", "does not support AMSGrad");
    batched_row(R"(optimizer: {type: "Adam", params: {max_grad_norm: 1}})", "", "Use gradient_clipping");
    batched_row(R"(optimizer: {type: "Adam", params: {beta: 1}})", "", "Did you mean betas?");
    batched_row(R"(scheduler: {type: "OneCycle"})", "", "but not \"OneCycle\"");
    batched_row(R"(scheduler: {type: "WarmupDecayLR"})", "", "total_num_steps: This schedule requires the key");
    batched_row(R"(scheduler: {type: "WarmupLR", params: {warmup_max_lr: [1, 2]}})", "", "one learning rate for all");
    batched_row("zero_optimization: {stage: 4}", "", "zero_optimization.stage: Expected");
    batched_row("zero_optimization: {stag: 2}", "", "Did you mean stage?");
    batched_row(R"(zero_optimization: {stage: 3, offload_param: {device: "nvme"}})", "", "not \"nvme\"");
    batched_row("zero_optimization: {zero_quantized_weights: true}", "", "quantized training");
    batched_row("amp: {enabled: true}", "", "amp: Trainyard does not support");

    batched_row("\ntrain_batch_size: 8", "", "ds.json:3: The key \"train_batch_size\" appears twice");
    row("{\"a\": {\n", "", "ds.json:2: The file ends before a closing }");
    row("{}}", "", "one closing brace too many");
    row("{“train_batch_size”: 8}", "", "curly quotes");
    row("// nothing", "", "The file is empty");
    row("a: " + QString(100'000, '['), "", "nested more than 32 levels");
    row("a: [" + QString("1,").repeated(20'000) + "]", "", "more than 10000 values");
  }

  void unsupportedConfigsAreRejected() {
    QFETCH(QString, config);
    QFETCH(QString, overrides);
    QFETCH(QString, expected);
    VERIFY_CONTAINS(input_error_of([&] { finalize(config.toStdString(), overrides); }), expected);
  }

  void ignoredKeysAreReported_data() {
    add_columns();
    row(kTrainerStyle, "", "steps_per_print, wall_clock_breakdown have no effect");
    row(kTrainerStyle, "parallel.zero=3", "zero_optimization.offload_optimizer.pin_memory");
    row(kOnlyAccumulation, "", "gradient_accumulation_steps has no effect");
    batched_row("gradient_cliping: 1", "", "gradient_cliping (gradient_clipping?) has no effect");
    batched_row("fp16: {enabled: false, hysteresis: 2}", "", "fp16.hysteresis has no effect here, since fp16 is off");
    batched_row("activation_checkpointing: {cpu_checkpointing: true}", "", "train.recompute");
    batched_row(
        R"(optimizer: {type: "Adam", params: {lr: 0.5}}, scheduler: {type: "WarmupLR", params: {warmup_max_lr: 1}})",
        "", "optimizer.params.lr has no effect");
    batched_row(R"(zero_optimization: {stage: 2, offload_param: {device: "cpu"}})", "", "applies under ZeRO 3");
  }

  void ignoredKeysAreReported() {
    QFETCH(QString, config);
    QFETCH(QString, overrides);
    QFETCH(QString, expected);
    VERIFY_CONTAINS(QString::fromStdString(finalize(config.toStdString(), overrides).notices), expected);
  }

  void unknownKeysAreReportedInEverySection() {
    for (const char* section : {"", "/fp16", "/bf16", "/optimizer", "/optimizer/params", "/scheduler",
                                "/scheduler/params", "/zero_optimization", "/zero_optimization/offload_param"}) {
      Json config = Json::parse(kTrainerStyle);
      config[Json::json_pointer(section)]["stray.key"] = 1;
      std::string output;
      try {
        output = finalize(config.dump()).notices;
      } catch (const FileError& error) {
        output = error.what();
      }
      VERIFY_CONTAINS(QString::fromStdString(output), "stray.key");
    }
  }

  void anExistingRunRejectsAnotherConfig() {
    VERIFY_CONTAINS(input_error_of([] { with_overrides(finalize(kBatch).recipe, {"deepspeed=other.json"}); }),
                    "`trainyard import` lists them");
  }

  void anyJsonReadsTheSameWithCommentsAndLooseCommas() {
    for (int trial = 0; trial < 300; ++trial) {
      const RandomKey key = RandomKey(11).with(trial);
      const Json value = random_value(key, 0);
      QCOMPARE(parse_hjson(value.dump(), "x").dump(), value.dump());
      QCOMPARE(parse_hjson(loosened(value, key), "x").dump(), value.dump());
    }
  }

  void randomValuesAreAcceptedOrRejectedAsBadInput() {
    const Json whole = Json::parse(kTrainerStyle);
    const Json flat = whole.flatten();
    int accepted = 0;
    int rejected = 0;
    for (const auto& [path, value] : flat.items()) {
      for (int trial = 0; trial < 8; ++trial) {
        const Json::json_pointer place(path);
        Json config = whole;
        config[trial == 0 ? place.parent_pointer() : place] = random_value(RandomKey(12).with(path).with(trial), 1);
        try {
          validate_recipe(finalize(config.dump()).recipe);
          ++accepted;
        } catch (const InputError&) {
          ++rejected;
        }
      }
    }
    QVERIFY(accepted > 20 && rejected > 20);
  }
};

TRAINYARD_TEST(DeepSpeedTest)

}  // namespace trainyard

#include "deepspeed_test.moc"
