#pragma once

#include <array>
#include <string_view>

namespace trainyard::cli {

/// A flag of Pai-Megatron-Patch's run_ds_train_huggingface_finetune.sh, which `trainyard finetune` takes.
struct LauncherFlag {
  std::string_view name;
  std::string_view fallback;  ///< Empty if the flag is required.
  std::string_view help;
  std::string_view setting;  ///< The recipe key that takes the flag's value unchanged, if any.
};

constexpr std::array kLauncherFlags = {
    LauncherFlag{"--env", "dsw", "dsw: this machine. dlc: WORLD_SIZE machines, where this one is RANK"},
    LauncherFlag{"--model-name", "", "The model's name. Its config.json decides the architecture"},
    LauncherFlag{"--model-size", "", "7B, 13B, 14B, 32B, 65B or 70B. Used in the run's name"},
    LauncherFlag{"--pretrain-model-path", "", "The model's folder", "model.source"},
    LauncherFlag{"--train-dataset", "", "A file or folder of rows with input and output", "data.train"},
    LauncherFlag{"--validation-dataset", "", "Validation rows, evaluated after each epoch", "data.validation"},
    LauncherFlag{"--finetune-output-path", "", "The folder for checkpoint/, log/ and tensorboard/"},
    LauncherFlag{"--micro-batch-size", "1", "Samples per forward pass per rank", "train.micro_batch_size"},
    LauncherFlag{"--gradient-accumulation-steps", "1", "Micro-batches per optimizer step"},
    LauncherFlag{"--learning-rate", "1e-5", "The learning rate after the warmup", "optimizer.lr"},
    LauncherFlag{"--sequence-length", "2048", "Longer samples are truncated", "data.max_length"},
    LauncherFlag{"--precision", "bf16", "bf16, fp16 or fp32", "train.precision"},
    LauncherFlag{"--zero-stage", "2", "0 to 3", "parallel.zero"},
    LauncherFlag{"--enable-gradient-checkpointing", "true", "true or false", "train.recompute"},
    LauncherFlag{"--flash-attention", "false", "Has no effect: flash attention is used whenever possible"},
    LauncherFlag{"--epoch", "1", "Passes over the training data", "train.epochs"},
};

}  // namespace trainyard::cli
