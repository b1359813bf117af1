#include "job/teacher_source.h"

#include <QTest>

#include "base/files.h"
#include "model/source/file_names.h"
#include "support/registry.h"
#include "support/scratch.h"
#include "weights/safetensors.h"

using namespace trainyard;
using testing::input_error_of;
using testing::Scratch;

namespace {

/// Writes a model folder with the presets' tokenizer, whose weights are all the byte `fill`.
fs::path write_model(const fs::path& folder, int fill, const Json& config = Json::object()) {
  ModelSource model = ModelSource::open({.source = "preset:tiny-llama"}, {});
  model.config.update(config);
  fs::create_directories(folder);
  model.save(folder);
  const ModelSpec spec = ModelSource::open({.source = folder}, {}).spec;
  std::vector<StoredTensor> tensors;
  for (const TensorSpec& tensor : spec.tensors) {
    std::ranges::copy(FileNames(spec).published(tensor, "F32"), std::back_inserter(tensors));
  }
  fs::remove(folder / "model.safetensors");
  SafetensorsWriter file(folder / "model.safetensors", tensors);
  for (const StoredTensor& tensor : tensors) file.write(std::vector(tensor.bytes(), std::byte(fill)));
  file.finish();
  return folder;
}

/// A student and a teacher, and a recipe for them.
struct Lesson {
  Scratch scratch;
  fs::path student = write_model(scratch.path() / "student", 1);
  fs::path teacher = write_model(scratch.path() / "teacher", 2);
  fs::path kept = scratch.path() / "run/teacher";
  Recipe recipe{.task = Task::kDistill};

  Lesson() {
    recipe.model.source = student;
    recipe.data.train = {scratch.write("train.jsonl", R"({"prompt": "What is a yard for?", "completion": "Trains."})")};
    recipe.objective.teacher = teacher;
    recipe.parallel.device = DeviceType::kCpu;
  }

  [[nodiscard]] Job job() const {
    Job job = prepare_job(recipe, ModelSource::open(recipe.model, {}), {});
    fetch_weights(job, {});
    return job;
  }

  [[nodiscard]] QString error() const {
    return input_error_of([&] { std::ignore = job(); });
  }
};

}  // namespace

class TeacherSourceTest : public QObject {
  Q_OBJECT

 private slots:
  void aTeacherIsFrozenAndMayHaveOtherPadding() {
    Lesson lesson;
    write_model(lesson.teacher, 2, {{"vocab_size", 320}, {"num_hidden_layers", 3}});
    lesson.recipe.model.lora = LoraSettings();
    const Job job = lesson.job();
    QVERIFY(job.teacher && !job.teacher->spec.lora);
    QCOMPARE(job.plan.teacher->model.decoder().vocab_size, 320);
    QVERIFY(std::ranges::none_of(job.plan.teacher->chunks, &ChunkSpec::trained));
    QVERIFY(std::ranges::none_of(job.notices,
                                 [](const std::string& text) { return text.find("teacher") != std::string::npos; }));
  }

  void anotherTokenizerIsRefused() {
    Lesson lesson;
    Json tokenizer = read_json(lesson.teacher / "tokenizer.json");
    Json& vocabulary = tokenizer["model"]["vocab"];
    const Json a = vocabulary["a"];
    vocabulary["a"] = vocabulary["b"];
    vocabulary["b"] = a;
    replace_file(lesson.teacher / "tokenizer.json", json_document(tokenizer));
    VERIFY_CONTAINS(lesson.error(), "[objective.teacher] The teacher must have the student's tokenizer, but id " +
                                        QString::number(a.get<int>()));
    write_model(lesson.teacher, 2, {{"vocab_size", 200}, {"bos_token_id", 1}, {"eos_token_id", 1}});
    VERIFY_CONTAINS(lesson.error(), "has only 200 of its");
  }

  void anotherChatTemplateGetsANotice() {
    Lesson lesson;
    replace_file(lesson.teacher / "chat_template.jinja",
                 "{% for m in messages %}{{ m.role + ': ' + m.content + eos_token }}{% endfor %}"
                 "{% if add_generation_prompt %}assistant: {% endif %}");
    QVERIFY(std::ranges::any_of(lesson.job().notices, [](const std::string& text) {
      return text.starts_with("The teacher reads the data in the student's chat template");
    }));
  }

  void whatCannotTeachIsRefusedUnderItsOwnKey() {
    Lesson lesson;
    const auto error_for = [&](const std::string& teacher) {
      lesson.recipe.objective.teacher = teacher;
      const QString error = lesson.error();
      return error.startsWith("[objective.teacher] ") ? error : "another key: " + error.left(30);
    };
    const fs::path root = lesson.scratch.path();
    VERIFY_CONTAINS(error_for(root / "missing"), "There is no folder");
    VERIFY_CONTAINS(error_for("preset:none"), "There is no preset");
    VERIFY_CONTAINS(error_for("preset:alexnet"), "is not a text model");
    VERIFY_CONTAINS(error_for(lesson.scratch.write("adapter/adapter_config.json", "{}").parent_path()), "an adapter");
    lesson.scratch.write("trained/model/config.json", "{}");
    VERIFY_CONTAINS(error_for(root / "trained"), "`trainyard export`");
    VERIFY_CONTAINS(error_for(write_model(root / "short", 2, {{"max_position_embeddings", 16}})), "up to 16 tokens");
    fs::remove(lesson.teacher / "model.safetensors");
    VERIFY_CONTAINS(error_for(lesson.teacher), "model.safetensors");

    VERIFY_CONTAINS(error_for(lesson.student), "nothing would be learned");
    VERIFY_CONTAINS(error_for(write_model(root / "copy", 1)), "nothing would be learned");
    // A quantized student differs from its original.
    lesson.recipe.model.lora = LoraSettings();
    lesson.recipe.model.quantize = Quantization::kNf4;
    QCOMPARE(lesson.error(), "");
  }

  void aKeptTeacherMayMoveButNotChange() {
    Lesson lesson;
    keep_teacher(lesson.job(), lesson.kept);
    const auto error = [&] { return input_error_of([&] { open_kept_teacher(lesson.recipe, lesson.kept, {}); }); };
    // The copy has its own config and tokenizer.
    fs::remove(lesson.teacher / "config.json");
    QCOMPARE(open_kept_teacher(lesson.recipe, lesson.kept, {})->weights, lesson.teacher.string());

    const fs::path moved = lesson.scratch.path() / "moved";
    fs::rename(lesson.teacher, moved);
    VERIFY_CONTAINS(error(), "is gone");
    lesson.recipe.objective.teacher = moved;
    QCOMPARE(open_kept_teacher(lesson.recipe, lesson.kept, {})->weights, moved.string());

    write_model(moved, 3);
    VERIFY_CONTAINS(error(), "[objective.teacher] The weights of");
  }
};

TRAINYARD_TEST(TeacherSourceTest)
#include "teacher_source_test.moc"
