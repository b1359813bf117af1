#include "job/teacher_source.h"

#include <fmt/format.h>

#include <algorithm>
#include <array>

#include "base/error.h"
#include "base/files.h"
#include "hub/model_folder.h"
#include "model/source/base_weights.h"

namespace trainyard {
namespace {

constexpr const char* kKey = "objective.teacher";
constexpr const char* kFingerprintFile = "fingerprint";

const std::string& problem_of(const ErrorInfo& info) { return info.key.empty() ? info.message : info.problem; }

/// The code that opens a model blames the `model` settings, which are the student's.
template <typename Work>
auto as_teacher(const Work& work) try {
  return work();
} catch (const InputError& error) {
  const ErrorInfo& info = error.info();
  const bool is_general = info.kind == ErrorKind::kBadInput || info.kind == ErrorKind::kBadFile;
  throw SettingError(kKey, problem_of(info), is_general ? ErrorKind::kBadSetting : info.kind);
}

void require_whole_model(const std::string& name, const fs::path& folder) {
  if (fs::exists(folder / "config.json")) return;
  if (fs::exists(folder / "adapter_config.json")) {
    throw SettingError(kKey, fmt::format("{} is an adapter, and a teacher must be a whole model. Merge it into its "
                                         "base model, and name that folder.",
                                         name));
  }
  if (fs::exists(folder / "model/config.json")) {
    throw SettingError(kKey, fmt::format("{} is a run. Write its model with `trainyard export`, merged if it has LoRA, "
                                         "and name that folder.",
                                         name));
  }
  throw SettingError(kKey, fmt::format("{} has no config.json, so it is not a model's folder.", name));
}

ModelSource open_named(const Recipe& recipe, const ProgressSink& progress) {
  const std::string& name = recipe.objective.teacher;
  if (is_preset(name)) {
    return ModelSource::open({.source = name, .tokenizer = recipe.model.tokenizer, .chat_template = "none"}, progress);
  }
  const fs::path folder = find_model_folder(kKey, name, ModelFiles::kConfigs, progress);
  require_whole_model(name, folder);
  ModelSource teacher = ModelSource::open({.source = folder}, progress);
  teacher.name = name;
  if (!has_weight_files(folder)) teacher.weights = name;
  return teacher;
}

/// Whether the student would start as a copy of the teacher, given that their weight files are the same.
bool could_be_copy(const Job& job) {
  return job.recipe.model.quantize == Quantization::kNone && job.model.adapter.empty() && !job.model.is_run_copy &&
         job.model.config == job.teacher->config;
}

[[noreturn]] void throw_is_copy(const Job& job) {
  throw SettingError(kKey, fmt::format("{} has the weights that the student starts from, so the loss would be 0 and "
                                       "nothing would be learned. Name a larger or a fine-tuned model.",
                                       job.teacher->name));
}

bool has_other_template(const TextFormat& student, const TextFormat& teacher) {
  return teacher.has_chat_template() &&
         student.with_system("").chat_template_source() != teacher.chat_template_source();
}

}  // namespace

void require_same_tokenizer(const ModelSource& student, const ModelSource& teacher) {
  if (!teacher.has_tokenizer()) throw SettingError(kKey, fmt::format("{} is not a text model.", teacher.name));
  const auto refuse = [&](const std::string& difference) {
    throw SettingError(kKey, fmt::format("The teacher must have the student's tokenizer, but {}. Choose a model of "
                                         "the student's family, or train on the teacher's answers with the task sft.",
                                         difference));
  };
  const std::int64_t size = student.text().vocabulary_size();
  if (teacher.text().vocabulary_size() != size) {
    refuse(fmt::format("{} has {} tokens and {} has {}", teacher.name, teacher.text().vocabulary_size(), student.name,
                       size));
  }
  for (Token id = 0; id < size; ++id) {
    // A decoder may strip the first token's leading space.
    const std::array twice = {id, id};
    if (student.text().decode(twice) == teacher.text().decode(twice)) continue;
    refuse(fmt::format("id {} is a different token in {} and in {}", id, teacher.name, student.name));
  }
  const std::int64_t rows = teacher.spec.decoder().vocab_size;
  if (rows < std::min(size, student.spec.decoder().vocab_size)) {
    refuse(fmt::format("the embedding of {} has only {} of its {} tokens", teacher.name, rows, size));
  }
}

std::optional<ModelSource> open_teacher(const Recipe& recipe, const ModelSource& student,
                                        const ProgressSink& progress) {
  // Loading the data refuses a student that is not a text model.
  if (recipe.task != Task::kDistill || !student.has_tokenizer() || student.encoder) return std::nullopt;
  ModelSource teacher = as_teacher([&] { return open_named(recipe, progress); });
  require_same_tokenizer(student, teacher);
  return teacher;
}

void check_teacher(Job& job) {
  if (!job.teacher) return;
  const ModelSource& teacher = *job.teacher;
  const std::int64_t context = teacher.spec.decoder().max_positions;
  const std::int64_t longest = std::max(job.train.longest(), job.validation ? job.validation->longest() : 0);
  if (longest > context) {
    throw SettingError(kKey, fmt::format("{0} reads up to {1} tokens, but the longest sample has {2}. Set "
                                         "data.max_length to {1}, or choose another teacher.",
                                         teacher.name, context, longest));
  }
  if (teacher.is_run_copy) return;
  if (could_be_copy(job) && teacher.weights == job.model.weights) throw_is_copy(job);
  if (is_preset(teacher.name)) {
    job.notices.emplace_back("The teacher is a preset with random weights, so the student learns nothing of use.");
  } else if (has_other_template(job.model.text(), teacher.text())) {
    job.notices.emplace_back("The teacher reads the data in the student's chat template, which differs from its own.");
  }
}

void fetch_teacher(Job& job, const ProgressSink& progress) {
  if (!job.teacher || is_preset(job.teacher->weights)) return;
  const BaseWeights weights = as_teacher([&] { return BaseWeights(*job.teacher, progress); });
  job.teacher->weights = weights.folder();
  if (could_be_copy(job) && has_weight_files(job.model.weights) &&
      weights.fingerprint() == base_fingerprint(job.recipe, job.model, progress)) {
    throw_is_copy(job);
  }
}

void keep_teacher(const Job& job, const fs::path& folder) {
  if (!job.teacher) return;
  const std::string fingerprint = as_teacher([&] { return base_fingerprint(job.recipe, *job.teacher, {}); });
  job.teacher->keep(folder);
  replace_file(folder / kFingerprintFile, fingerprint);
}

std::optional<ModelSource> open_kept_teacher(const Recipe& recipe, const fs::path& folder,
                                             const ProgressSink& progress) {
  if (recipe.task != Task::kDistill || !fs::exists(folder / kFingerprintFile)) return std::nullopt;
  const std::string& name = recipe.objective.teacher;
  const auto refuse = [&](const std::string& problem) {
    throw SettingError(kKey, problem + " Restore the run's teacher, or give its new folder in this setting.",
                       ErrorKind::kChangedInputs);
  };
  ModelSource teacher = as_teacher([&] { return ModelSource::open_run_copy({.source = name}, folder); });
  std::string fingerprint;
  try {
    if (!is_preset(teacher.weights)) teacher.weights = BaseWeights(teacher, progress).folder();
    fingerprint = base_fingerprint(recipe, teacher, progress);
  } catch (const InputError& error) {
    const ErrorInfo& info = error.info();
    if (info.kind == ErrorKind::kNeedsDownload) throw SettingError(kKey, info.problem, info.kind);
    if (fs::path(name).is_absolute() && !fs::exists(name)) refuse(fmt::format("The folder {} is gone.", name));
    refuse(problem_of(info));
  }
  if (fingerprint != read_file(folder / kFingerprintFile)) {
    refuse(fmt::format("The weights of {} are not those that the run has learned from.", name));
  }
  return teacher;
}

}  // namespace trainyard
