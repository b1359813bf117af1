#include "text/jinja/expression_parser.h"

#include <charconv>

namespace trainyard::jinja {
namespace {

// A chain such as a + b + c deepens the tree without deepening the parser.
constexpr int kMaxExpressionHeight = 200;

void build_converted(Expression& parent, Expression operand) {
  parent.height = std::max(parent.height, operand.height + 1);
  if (parent.height > kMaxExpressionHeight) throw Error("This expression is too long.", parent.line);
  parent.operands.push_back(std::move(operand));
}

template <typename Number>
Value read_number(const Lexeme& lexeme) {
  const std::string_view digits = lexeme.text;
  Number number{};
  if (std::from_chars(digits.begin(), digits.end(), number).ec != std::errc()) {
    throw Error("This number is too large.", lexeme.line);
  }
  return number;
}

}  // namespace

Expression ExpressionParser::literal(Value value) const {
  return {.line = cursor_->peek().line, .value = std::move(value)};
}

Expression ExpressionParser::node(Kind kind, std::string name) const {
  return {.kind = kind, .line = cursor_->peek().line, .name = std::move(name)};
}

Expression ExpressionParser::node(Kind kind, std::string name, Expression first) const {
  Expression made = node(kind, std::move(name));
  build_converted(made, std::move(first));
  return made;
}

Expression ExpressionParser::node(Kind kind, std::string name, Expression first, Expression second) const {
  Expression made = node(kind, std::move(name), std::move(first));
  build_converted(made, std::move(second));
  return made;
}

Expression ExpressionParser::tuple(Level level) {
  Expression first = (this->*level)();
  if (!cursor_->at(",")) return first;
  Expression all = node(Kind::kTuple, "", std::move(first));
  while (cursor_->accept(",") && !cursor_->at_any({")", "}}", "%}"})) build_converted(all, (this->*level)());
  return all;
}

Expression ExpressionParser::conditional() {
  return cursor_->nested([&] {
    Expression result = disjunction();
    while (cursor_->accept("if")) {
      Expression choice = node(Kind::kConditional, "", disjunction(), std::move(result));
      build_converted(choice, cursor_->accept("else") ? conditional() : literal(Value()));
      result = std::move(choice);
    }
    return result;
  });
}

Expression ExpressionParser::chain(Kind kind, std::initializer_list<std::string_view> symbols, Level operand) {
  Expression left = (this->*operand)();
  while (cursor_->at_any(symbols)) {
    const std::string symbol = cursor_->take().text;
    left = node(kind, symbol, std::move(left), (this->*operand)());
  }
  return left;
}

Expression ExpressionParser::disjunction() { return chain(Kind::kOr, {"or"}, &ExpressionParser::conjunction); }
Expression ExpressionParser::conjunction() { return chain(Kind::kAnd, {"and"}, &ExpressionParser::negation); }

Expression ExpressionParser::negation() {
  if (!cursor_->accept("not")) return comparison();
  return node(Kind::kNot, "", cursor_->nested([&] { return negation(); }));
}

/// a < b < c means a < b and b < c.
Expression ExpressionParser::comparison() {
  Expression result = sum();
  std::optional<Expression> middle;
  while (cursor_->at_any({"==", "!=", "<", "<=", ">", ">=", "in"}) || (cursor_->at("not") && cursor_->at("in", 1))) {
    std::string symbol = cursor_->accept("not") ? "not " : "";
    symbol += cursor_->take().text;
    const Expression right = sum();
    result = middle ? node(Kind::kAnd, "", std::move(result), node(Kind::kComparison, symbol, *middle, right))
                    : node(Kind::kComparison, symbol, std::move(result), right);
    middle = right;
  }
  return result;
}

Expression ExpressionParser::sum() { return chain(Kind::kArithmetic, {"+", "-"}, &ExpressionParser::concatenation); }
Expression ExpressionParser::concatenation() { return chain(Kind::kArithmetic, {"~"}, &ExpressionParser::product); }
Expression ExpressionParser::product() {
  return chain(Kind::kArithmetic, {"*", "/", "//", "%"}, &ExpressionParser::power);
}
Expression ExpressionParser::power() { return chain(Kind::kArithmetic, {"**"}, &ExpressionParser::filtered); }

Expression ExpressionParser::filtered() {
  Expression subject = signed_operand();
  while (cursor_->at_any({"|", "is"})) {
    subject = cursor_->take().text == "|" ? filter(std::move(subject)) : test(std::move(subject));
  }
  return subject;
}

Expression ExpressionParser::signed_operand() {
  if (!cursor_->at_any({"-", "+"})) return postfix();
  const std::string sign = cursor_->take().text;
  return node(Kind::kArithmetic, sign, literal(std::int64_t{0}), cursor_->nested([&] { return signed_operand(); }));
}

Expression ExpressionParser::filter(Expression subject) {
  Expression call = node(Kind::kFilter, "", std::move(subject));
  call.name = cursor_->take_name();
  if (cursor_->at("(")) read_arguments(call);
  return call;
}

Expression ExpressionParser::test(Expression subject) {
  const bool negated = cursor_->accept("not");
  Expression call = node(Kind::kTest, "", std::move(subject));
  call.name = cursor_->take_name();
  if (cursor_->at("(")) {
    read_arguments(call);
  } else if (cursor_->at(Lexeme::Kind::kSymbol) ? cursor_->at_any({"[", "{"})
                                                : !cursor_->at_any({"else", "or", "and"})) {
    build_converted(call, postfix());
  }
  if (negated) return node(Kind::kNot, "", std::move(call));
  return call;
}

void ExpressionParser::read_arguments(Expression& call) {
  cursor_->expect("(");
  while (!cursor_->at(")")) {
    std::string keyword;
    if (cursor_->at_any({"*", "**"})) {
      keyword = cursor_->take().text;
    } else if (cursor_->at("=", 1)) {
      keyword = cursor_->take_name();
      cursor_->take();
    }
    build_converted(call, conditional());
    call.operands.back().keyword = keyword;
    if (!cursor_->accept(",")) break;
  }
  cursor_->expect(")");
}

Expression ExpressionParser::postfix() {
  Expression result = primary();
  while (cursor_->at_any({".", "[", "("})) {
    if (cursor_->at("(")) {
      result = node(Kind::kCall, "", std::move(result));
      read_arguments(result);
    } else if (cursor_->take().text == "[") {
      result = subscript(std::move(result));
      cursor_->expect("]");
    } else if (cursor_->at(Lexeme::Kind::kInteger)) {
      result = node(Kind::kItem, "", std::move(result), number());
    } else {
      result = node(Kind::kAttribute, cursor_->take_name(), std::move(result));
    }
  }
  return result;
}

Expression ExpressionParser::subscript(Expression owner) {
  const auto bound = [&] { return cursor_->at_any({":", "]"}) ? literal(nullptr) : conditional(); };
  Expression result = node(Kind::kItem, "", std::move(owner), cursor_->at(":") ? literal(nullptr) : conditional());
  if (!cursor_->accept(":")) return result;
  result.kind = Kind::kSlice;
  build_converted(result, bound());
  build_converted(result, cursor_->accept(":") ? bound() : literal(nullptr));
  return result;
}

Expression ExpressionParser::number() {
  const Lexeme& lexeme = cursor_->take();
  return literal(lexeme.kind == Lexeme::Kind::kFloat ? read_number<double>(lexeme) : read_number<std::int64_t>(lexeme));
}

Expression ExpressionParser::collection(Kind kind, const std::string& closer) {
  Expression all = node(kind);
  while (!cursor_->at(closer)) {
    build_converted(all, conditional());
    if (kind == Kind::kDictionary) {
      cursor_->expect(":");
      build_converted(all, conditional());
    }
    if (!cursor_->accept(",")) break;
  }
  cursor_->expect(closer);
  return all;
}

Expression ExpressionParser::primary() {
  if (cursor_->accept("true") || cursor_->accept("True")) return literal(true);
  if (cursor_->accept("false") || cursor_->accept("False")) return literal(false);
  if (cursor_->accept("none") || cursor_->accept("None")) return literal(nullptr);
  if (cursor_->at(Lexeme::Kind::kName)) return node(Kind::kVariable, cursor_->take().text);
  if (cursor_->at(Lexeme::Kind::kInteger) || cursor_->at(Lexeme::Kind::kFloat)) return number();
  if (cursor_->at(Lexeme::Kind::kString)) {
    std::string adjacent;
    while (cursor_->at(Lexeme::Kind::kString)) adjacent += cursor_->take().text;
    return literal(adjacent);
  }
  if (cursor_->accept("[")) return collection(Kind::kList, "]");
  if (cursor_->accept("{")) return collection(Kind::kDictionary, "}");
  if (!cursor_->accept("(")) cursor_->expected("a value");
  Expression inner = cursor_->at(")") ? node(Kind::kTuple) : tuple();
  cursor_->expect(")");
  return inner;
}

}  // namespace trainyard::jinja
