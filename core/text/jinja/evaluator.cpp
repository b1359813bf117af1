#include "text/jinja/evaluator.h"

#include <fmt/format.h>

#include <map>
#include <utility>

#include "text/jinja/filters.h"
#include "text/jinja/globals.h"
#include "text/jinja/operators.h"
#include "text/jinja/printing.h"

namespace trainyard::jinja {
namespace {

constexpr std::size_t kUnitsOfStep = 4;
constexpr std::size_t kUnitsOfIteration = 20;
constexpr int kMaxEvaluationDepth = 500;

/// The template, each loop iteration, each macro call and each captured block has its own variables.
struct Scope {
  std::shared_ptr<Scope> outer;
  std::map<std::string, Value> variables;
};
using ScopePointer = std::shared_ptr<Scope>;

ScopePointer inside(const ScopePointer& outer) { return std::make_shared<Scope>(Scope{.outer = outer}); }

Value look_up(const std::string& name, const ScopePointer& innermost) {
  for (const Scope* scope = innermost.get(); scope != nullptr; scope = scope->outer.get()) {
    if (const auto found = scope->variables.find(name); found != scope->variables.end()) return found->second;
  }
  return Value::undefined(name);
}

void assign(const Expression& target, const Value& value, const ScopePointer& scope) {
  if (target.kind == Expression::Kind::kVariable) {
    scope->variables[target.name] = value;
  } else if (target.kind == Expression::Kind::kAttribute) {
    look_up(target.operands[0].name, scope).assign(target.name, value);
  } else {
    const Values parts = value.items();
    if (parts.size() != target.operands.size()) {
      throw Error(fmt::format("Cannot unpack {} values into {} names.", parts.size(), target.operands.size()));
    }
    for (std::size_t i = 0; i < parts.size(); ++i) assign(target.operands[i], parts[i], scope);
  }
}

Value dictionary(const Values& keys_and_values) {
  Entries entries;
  for (std::size_t i = 0; i < keys_and_values.size(); i += 2) {
    entries.emplace_back(keys_and_values[i], keys_and_values[i + 1]);
  }
  return Value::mapping(entries);
}

/// The operands after the first.
Arguments arguments_of(const Expression& call, const Values& operands) {
  Arguments arguments;
  for (std::size_t i = 1; i < operands.size(); ++i) {
    const std::string& keyword = call.operands[i].keyword;
    if (keyword.empty()) {
      arguments.positional.push_back(operands[i]);
    } else if (keyword == "*") {
      for (const Value& value : operands[i].items()) arguments.positional.push_back(value);
    } else if (keyword == "**") {
      for (const auto& [name, value] : operands[i].as_mapping().entries)
        arguments.named.emplace_back(name.as_string(), value);
    } else {
      arguments.named.emplace_back(keyword, operands[i]);
    }
  }
  return arguments;
}

/// An expression that needs all of its operands.
Value combine(const Expression& expression, Values operands) {
  using enum Expression::Kind;
  switch (expression.kind) {
    case kList:
      return Value::sequence(std::move(operands));
    case kTuple:
      return Value::sequence(std::move(operands), SequenceKind::kTuple);
    case kDictionary:
      return dictionary(operands);
    case kAttribute:
      return attribute(operands[0], expression.name);
    case kItem:
      return item(operands[0], operands[1]);
    case kSlice:
      return slice(operands[0], operands[1], operands[2], operands[3]);
    case kCall:
      return operands[0].as_function()(arguments_of(expression, operands));
    case kFilter:
      return apply_filter(expression.name, operands[0], arguments_of(expression, operands));
    case kTest:
      return apply_test(expression.name, operands[0], arguments_of(expression, operands));
    case kNot:
      return !operands[0].truthy();
    case kComparison:
      return compare(expression.name, operands[0], operands[1]);
    default:
      return calculate(expression.name, operands[0], operands[1]);
  }
}

class Evaluator {
 public:
  std::string capture(const Block& block, const ScopePointer& scope) {
    std::string outer = std::exchange(output_, {});
    run(block, scope);
    return std::exchange(output_, std::move(outer));
  }

 private:
  enum class Flow : std::uint8_t { kOnward, kBreak, kContinue };

  /// Counts a step and a level of depth, and gives an error its line.
  template <typename Work>
  auto step(int line, const Work& work) {
    try {
      spend(kUnitsOfStep);
      if (++depth_ > kMaxEvaluationDepth) throw Error("Macros call each other too deeply.");
      auto result = work();
      --depth_;
      return result;
    } catch (const Error& error) {
      if (error.line() != 0) throw;
      throw Error(error.what(), line);
    }
  }

  Flow run(const Block& block, const ScopePointer& scope) {
    for (const Statement& statement : block) {
      const Flow flow = step(statement.line, [&] { return execute(statement, scope); });
      if (flow != Flow::kOnward) return flow;
    }
    return Flow::kOnward;
  }

  Flow execute(const Statement& statement, const ScopePointer& scope) {
    using enum Statement::Kind;
    switch (statement.kind) {
      case kIf:
        return run(evaluate(statement.subject, scope).truthy() ? statement.body : statement.otherwise, scope);
      case kFor:
        return loop(statement, scope);
      case kBreak:
        return Flow::kBreak;
      case kContinue:
        return Flow::kContinue;
      case kMacro:
        assign(statement.target, macro(statement, scope), scope);
        break;
      case kSet:
        assign(statement.target, result_of(statement, scope), scope);
        break;
      case kPrint:
        const std::string text = to_text(result_of(statement, scope));
        output_ += text;
        check_size(output_.size());
    }
    return Flow::kOnward;
  }

  Value result_of(const Statement& statement, const ScopePointer& scope) {
    captured_ = statement.body.empty() ? std::string() : capture(statement.body, inside(scope));
    return evaluate(statement.subject, scope);
  }

  Flow loop(const Statement& statement, const ScopePointer& scope) {
    const auto turn_for = [&](const Value& item) {
      spend(kUnitsOfIteration);
      ScopePointer turn = inside(scope);
      assign(statement.target, item, turn);
      return turn;
    };
    Values items = evaluate(statement.subject, scope).items();
    if (statement.condition) {
      std::erase_if(items, [&](const Value& item) { return !evaluate(*statement.condition, turn_for(item)).truthy(); });
    }
    // Jinja runs the `else` unless some iteration reached the end of the body.
    bool completed = false;
    for (std::int64_t i = 0; i < std::ssize(items); ++i) {
      const ScopePointer turn = turn_for(items[i]);
      turn->variables["loop"] = loop_object(items, i);
      const Flow flow = run(statement.body, turn);
      if (flow == Flow::kBreak) break;
      completed = completed || flow == Flow::kOnward;
    }
    return completed ? Flow::kOnward : run(statement.otherwise, inside(scope));
  }

  /// The scope owns the macro, so a strong reference back would be a cycle.
  Value macro(const Statement& definition, const ScopePointer& scope) {
    return Value::function([this, &definition, home = std::weak_ptr(scope)](const Arguments& arguments) -> Value {
      if (home.expired()) throw Error("Calling a macro outside the block that defines it is not supported.");
      const ScopePointer call = inside(home.lock());
      bind(definition.subject.operands, arguments, call);
      return capture(definition.body, call);
    });
  }

  void bind(const std::vector<Expression>& parameters, const Arguments& arguments, const ScopePointer& call) {
    // A default may use earlier parameters, so a placeholder marks where one is needed.
    const Value left_out = Value::mapping({}, MappingKind::kObject);
    std::vector<Arguments::Parameter> signature;
    signature.reserve(parameters.size());
    for (const Expression& parameter : parameters)
      signature.push_back({.name = parameter.keyword, .fallback = left_out});
    const Values given = arguments.bind(signature);
    for (std::size_t i = 0; i < given.size(); ++i) {
      call->variables[parameters[i].keyword] = given[i] == left_out ? evaluate(parameters[i], call) : given[i];
    }
  }

  Value evaluate(const Expression& expression, const ScopePointer& scope) {
    return step(expression.line, [&] { return value_of(expression, scope); });
  }

  Value value_of(const Expression& expression, const ScopePointer& scope) {
    using enum Expression::Kind;
    const auto operand = [&](std::size_t index) { return evaluate(expression.operands[index], scope); };
    if (expression.kind == kLiteral) return expression.value;
    if (expression.kind == kVariable) return look_up(expression.name, scope);
    if (expression.kind == kCaptured) return captured_;
    if (expression.kind == kConditional) return operand(operand(0).truthy() ? 1 : 2);
    if (expression.kind == kAnd || expression.kind == kOr) {
      Value left = operand(0);
      return left.truthy() == (expression.kind == kOr) ? left : operand(1);
    }
    Values operands(expression.operands.size());
    for (std::size_t i = 0; i < operands.size(); ++i) operands[i] = operand(i);
    return combine(expression, std::move(operands));
  }

  std::string output_;
  std::string captured_;
  int depth_ = 0;
};

}  // namespace

std::string render(const Block& program, const Entries& variables, std::time_t now) {
  const ScopePointer scope = inside(nullptr);
  for (const auto& [name, value] : global_functions(now)) scope->variables[name.as_string()] = value;
  std::size_t weight = 0;
  for (const auto& [name, value] : variables) {
    scope->variables[name.as_string()] = value;
    weight += value.weight();
  }
  const WorkBudget budget(weight, 1);
  return Evaluator().capture(program, scope);
}

}  // namespace trainyard::jinja
