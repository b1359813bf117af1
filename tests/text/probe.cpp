// Exposes core/text to the parity tests: reads one JSON request per line and writes one JSON response for each.

#include <ctime>
#include <iostream>

#include "base/error.h"
#include "text/chat/text_format.h"
#include "text/jinja/evaluator.h"
#include "text/jinja/parser.h"

namespace trainyard {
namespace {

Json render(const Json& request) {
  try {
    const jinja::Value variables = jinja::Value::from_json(request.at("variables"));
    const jinja::Block program = jinja::parse(request.at("template").get<std::string>());
    return {{"text", jinja::render(program, variables.as_mapping().entries, std::time(nullptr))}};
  } catch (const jinja::RaisedException& refusal) {
    return {{"refusal", refusal.what()}};
  } catch (const jinja::Error& error) {
    return {{"error", error.what()}, {"line", error.line()}};
  }
}

Json load(const Json& request, TextFormat& format) {
  const Json& folder = request.at("folder");
  format = TextFormat::load(folder.is_null() ? std::nullopt : std::optional(folder.get<std::string>()),
                            request.at("template").get<std::string>());
  const std::optional<Token> begin = format.bos_token_id();
  return {{"size", format.vocabulary_size()},
          {"begin", begin ? Json(*begin) : Json()},
          {"end", format.eos_token_id()},
          {"stops", format.stop_tokens()},
          {"fingerprint", format.fingerprint()}};
}

Json answer(const Json& request, TextFormat& format) {
  const auto action = request.at("action").get<std::string>();
  if (action == "render") return render(request);
  if (action == "load") return load(request, format);
  if (action == "encode") {
    const std::vector<Token> ids =
        format.encode(request.at("text").get<std::string>(), request.value("special", false));
    return {{"ids", ids}, {"text", format.decode(ids)}};
  }
  const Json tools = request.value("tools", Json());
  if (action == "chat") {
    Json samples = Json::array();
    for (const LabelledTokens& tokens : format.encode_chat(request.at("messages"), tools)) {
      samples.push_back({{"ids", tokens.input_ids}, {"labels", tokens.labels}});
    }
    return samples.size() == 1 ? samples[0] : Json{{"samples", samples}};
  }
  if (action == "prompt") return {{"ids", format.encode_prompt(request.at("messages"), tools)}};
  format.save(request.at("folder").get<std::string>());
  return Json::object();
}

void serve() {
  TextFormat format = TextFormat::load(std::nullopt, "auto");
  for (std::string line; std::getline(std::cin, line);) {
    try {
      std::cout << json_line(answer(Json::parse(line), format));
    } catch (const InputError& error) {
      std::cout << json_line({{"error", error.what()}});
    }
    std::cout << '\n' << std::flush;
  }
}

}  // namespace
}  // namespace trainyard

int main() {
  try {
    trainyard::serve();
  } catch (const std::exception& error) {
    std::cerr << error.what() << '\n';
    return trainyard::kExitFailed;
  }
}
