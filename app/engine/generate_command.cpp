#include <iostream>

#include "base/error.h"
#include "checkpoint/tensor_files.h"
#include "commands.h"
#include "job/job.h"
#include "modalities/text/prompts.h"
#include "modalities/traits.h"
#include "text_generation.h"

namespace trainyard::engine {
namespace {

std::vector<Token> encode_prompt(const SavedModel& model, const Arguments& arguments) {
  const TextFormat& text = model.source.text();
  const Task task = arguments.raw ? Task::kPretrain : model.recipe.task;
  if (traits_of(task).is_completion() && !arguments.system.empty()) {
    throw InputError(
        "This is a completion model, not a chat model, so --system does not apply. Put the text in the prompt.");
  }
  std::vector<Token> prompt =
      arguments.system.empty() ? encode_task_prompt(text, task, arguments.prompt)
                               : text.encode_prompt(Json::array({{{"role", "system"}, {"content", arguments.system}},
                                                                 {{"role", "user"}, {"content", arguments.prompt}}}));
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
  SavedModel model = open_language_model(arguments, line);
  const std::vector<Token> prompt = encode_prompt(model, arguments);
  GenerateOptions options = generate_options(model, arguments, {});
  if (!arguments.json) options.on_text = [](std::string_view more) { std::cout << more << std::flush; };
  with_executor(model, arguments, line, [&](Executor& executor) {
    if (!arguments.logits.empty()) write_logits(arguments.logits, prompt_logits(executor, prompt));
    const Reply reply = TextGenerator(executor, model.source.text()).generate(prompt, options);
    if (arguments.json) std::cout << json_line(reply_fields(prompt, reply, options.sampling));
    std::cout << "\n";
  });
}

}  // namespace trainyard::engine
