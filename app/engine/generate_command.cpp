#include <fmt/format.h>

#include <iostream>

#include "base/error.h"
#include "base/wording.h"
#include "checkpoint/tensor_files.h"
#include "commands.h"
#include "infer/generate.h"
#include "open_model.h"
#include "plan/job.h"

namespace trainyard::engine {
namespace {

std::vector<Token> encode_prompt(const SavedModel& model, const Arguments& arguments) {
  const Task task = arguments.raw ? Task::kPretrain : model.recipe.task;
  std::vector<Token> prompt = encode_question(model.source.text(), task, arguments.prompt);
  if (const auto problem = prompt_problem(prompt, model.source.spec.decoder())) throw InputError(*problem);
  return prompt;
}

void write_logits(const fs::path& path, const Tensor& logits) {
  SafetensorsWriter file(path, {{"logits", "F32", logits.sizes().vec()}});
  write_elements(file, logits);
  file.finish();
}

}  // namespace

void generate(const Arguments& arguments) {
  ProgressLine line;
  SavedModel model = open_model(arguments, line);
  if (!model.source.reads_text()) {
    throw InputError(fmt::format("{} is an image model and writes no text. Use `trainyard classify {} PICTURE`.",
                                 arguments.subject, shell_word(arguments.subject)));
  }
  const std::vector<Token> prompt = encode_prompt(model, arguments);
  const auto stream = [&](std::string_view more) {
    if (!arguments.json) std::cout << more << std::flush;
  };
  with_executor(model, arguments, line, [&](Executor& executor) {
    if (!arguments.logits.empty()) write_logits(arguments.logits, prompt_logits(executor, prompt));
    const Reply reply = generate_greedy(executor, model.source.text(), prompt, arguments.max_new_tokens, stream);
    if (arguments.json) std::cout << json_line({{"prompt_ids", prompt}, {"ids", reply.ids}, {"text", reply.text}});
    std::cout << "\n";
  });
}

}  // namespace trainyard::engine
