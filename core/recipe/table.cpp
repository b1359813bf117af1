#include "recipe/table.h"

#include <utility>

namespace trainyard {
namespace table {
namespace {

using enum SettingType;

// clang-format off
void add_run_rows(Table& table) {
  table.add(+[](Recipe& r) -> auto& { return r.task; }, {
      .key = "task", .label = "Task",
      .help = "sft: supervised fine-tuning on chats or prompt/response pairs, with the loss on the replies. pretrain: "
              "next-token prediction on plain text. image: image classification. speech: speech recognition or "
              "translation. dpo, orpo and simpo: learning from pairs of a chosen and a rejected reply. kto: learning "
              "from replies rated good or bad. distill: learning a teacher model's predictions. grpo: reinforcement "
              "learning from rewards.",
      .keywords = {"stage", "objective", "instruction tuning", "ASR", "SFT", "pt", "preference", "RLHF", "RL",
                   "distillation"},
      .type = kChoice, .basic = true,
      .choices = {"sft", "pretrain", "image", "speech", "dpo", "orpo", "simpo", "kto", "distill", "grpo"}});
  table.add(+[](Recipe& r) -> auto& { return r.output; }, {
      .key = "output", .label = "Run folder",
      .help = "Where metrics, logs and checkpoints are written. The default is runs/ plus the recipe's name, under "
              "the working directory.",
      .keywords = {"output_dir", "run_name", "logging_dir"},
      .type = kPath, .basic = true, .required = true});
}

void add_deepspeed_row(Table& table) {
  table.add(+[](Recipe& r) -> auto& { return r.deepspeed; }, {
      .key = "deepspeed", .label = "DeepSpeed config",
      .help = "A ds_config.json whose values fill in the other settings. A value that contradicts the recipe is an "
              "error.",
      .type = kPath});
}
// clang-format on

std::vector<Setting> build() {
  Table table;
  for (const auto add : {add_run_rows, add_model_section, add_data_section, add_objective_section, add_train_section,
                         add_optimizer_section, add_schedule_section, add_parallel_section, add_checkpoint_section,
                         add_eval_section, add_generate_section, add_deepspeed_row}) {
    add(table);
  }
  return std::move(table.rows);
}

}  // namespace

void Table::add(Setting row, Condition condition) {
  row.condition = condition.words;
  row.applies = condition.holds;
  rows.push_back(std::move(row));
}

}  // namespace table

const std::vector<Setting>& settings() {
  static const std::vector<Setting> kRows = table::build();
  return kRows;
}

}  // namespace trainyard
