#include <fmt/format.h>
#include <unistd.h>

#include <csignal>
#include <iostream>

#include "base/error.h"
#include "chat_requests.h"
#include "commands.h"
#include "infer/conversation.h"
#include "text_generation.h"

namespace trainyard::engine {
namespace {

using Kind = ChatRequest::Kind;

std::atomic<bool>& interrupted() {
  static constinit std::atomic<bool> flag = false;
  return flag;
}

void catch_interrupts() {
  std::signal(SIGINT, [](int /*signal*/) { interrupted() = true; });
}

void print_event(const char* name, const Json& fields) {
  Json event = {{"event", name}};
  event.update(fields);
  std::cout << json_line(event) << "\n" << std::flush;
}

/// Who is at the other end. A script gets what it asked for or fails; the others can go on after an error or a Ctrl-C.
enum class Partner : std::uint8_t { kPerson, kScript, kJsonClient };

class ChatSession {
 public:
  ChatSession(Conversation& conversation, GenerateOptions options, Partner partner)
      : conversation_(conversation), options_(std::move(options)), partner_(partner) {
    options_.is_interrupted = [] { return interrupted().load(); };
    options_.on_text = [partner](std::string_view more) {
      if (partner == Partner::kJsonClient) {
        print_event("text", {{"text", more}});
      } else {
        std::cout << more << std::flush;
      }
    };
  }

  void run() {
    if (partner_ == Partner::kPerson) std::cerr << "Type a message, or /help.\n";
    if (partner_ == Partner::kJsonClient) {
      // For good, since a client's interruption may cross with the end of the reply.
      catch_interrupts();
      print_event("ready", {{"context", options_.context}});
    }
    while (take_request()) {
    }
  }

 private:
  /// Returns whether the chat goes on.
  bool take_request() {
    try {
      if (partner_ == Partner::kPerson) {
        // Ctrl-C stops a reply, but at the prompt it ends the chat.
        std::signal(SIGINT, SIG_DFL);
        std::cerr << "> ";
      }
      const std::optional<ChatRequest> request = read_chat_request(std::cin, partner_ == Partner::kJsonClient);
      if (!request && partner_ == Partner::kPerson) std::cerr << "\n";
      if (!request || request->kind == Kind::kExit) return false;
      obey(*request);
    } catch (const InputError& error) {
      if (partner_ == Partner::kScript) throw;
      tell("error", error.what());
    }
    return true;
  }

  void obey(const ChatRequest& request) {
    switch (request.kind) {
      case Kind::kAsk:
        ask(request.content);
        break;
      case Kind::kRetry: {
        const std::string question = conversation_.undo();
        ++options_.sampling.seed;
        try {
          ask(question);
        } catch (const InputError&) {
          conversation_.redo();
          throw;
        }
        break;
      }
      case Kind::kClear:
        conversation_.clear();
        tell("done", "The chat begins anew.");
        break;
      case Kind::kUndo:
        conversation_.undo();
        tell("done", "The last question and its reply are taken back.");
        break;
      case Kind::kSystem:
        conversation_.set_system(request.content);
        tell("done", request.content.empty() ? "There is no system message now." : "The system message is set.");
        break;
      default:
        tell("done", kChatHelp);
    }
  }

  void ask(const std::string& question) {
    interrupted() = false;
    if (partner_ == Partner::kPerson) catch_interrupts();
    const Answer answer = conversation_.ask(question, options_);
    if (partner_ == Partner::kJsonClient) {
      Json fields = reply_fields(answer.prompt, answer.reply, options_.sampling);
      fields.update({{"cached_tokens", answer.reply.cached_tokens}, {"forgotten", answer.forgotten}});
      print_event("reply", fields);
    } else {
      std::cout << "\n" << std::flush;
      explain(answer);
    }
  }

  void explain(const Answer& answer) const {
    if (answer.forgotten > 0) {
      std::cerr << fmt::format(
          "(To fit the context of {} tokens, the oldest {} forgotten.)\n", options_.context,
          answer.forgotten == 1 ? "exchange was" : fmt::format("{} exchanges were", answer.forgotten));
    }
    if (answer.reply.ending == Ending::kContext) std::cerr << "(The reply has filled the context.)\n";
    if (answer.reply.ending == Ending::kMaxNewTokens) std::cerr << "(The reply has reached --max-new-tokens.)\n";
  }

  void tell(const char* event, const std::string& message) const {
    if (partner_ == Partner::kJsonClient) {
      print_event(event, {{"message", message}});
    } else {
      std::cerr << message << "\n";
    }
  }

  Conversation& conversation_;
  GenerateOptions options_;
  Partner partner_;
};

}  // namespace

void chat(const Arguments& arguments) {
  ProgressLine line;
  SavedModel model = open_language_model(arguments, line);
  const GenerateOptions options = generate_options(model, arguments, sampling_of(model));
  if (model.recipe.task == Task::kPretrain) {
    line.say("This model was not trained on chats, so expect little. `trainyard generate` lets it continue a text.");
  }
  Partner partner = ::isatty(STDIN_FILENO) != 0 ? Partner::kPerson : Partner::kScript;
  if (arguments.json) partner = Partner::kJsonClient;
  with_executor(model, arguments, line, [&](Executor& executor) {
    Conversation conversation(executor, model.source.text(), arguments.system);
    ChatSession(conversation, options, partner).run();
  });
}

}  // namespace trainyard::engine
