#include "text/jinja/parser.h"

#include <utility>

#include "text/jinja/expression_parser.h"

namespace trainyard::jinja {
namespace {

using Kind = Statement::Kind;

void check_target(const Expression& target) {
  using enum Expression::Kind;
  if (target.kind == kTuple) {
    for (const Expression& part : target.operands) check_target(part);
  } else if (target.kind != kVariable && (target.kind != kAttribute || target.operands[0].kind != kVariable)) {
    throw Error("Only a variable or a namespace's attribute can be assigned to.", target.line);
  }
}

class Parser {
 public:
  explicit Parser(std::string_view source) : cursor_(lex(source)), expressions_(cursor_) {}

  /// Reads statements up to the name of a tag among `enders`; with none, to the end of the template.
  Block block(std::initializer_list<std::string_view> enders) {
    Block statements;
    while (!cursor_.at("{%") || !cursor_.at_any(enders, 1)) {
      if (cursor_.at(Lexeme::Kind::kEnd)) {
        if (enders.size() > 0) cursor_.expected("'" + std::string(*std::rbegin(enders)) + "'");
        break;
      }
      statements.push_back(cursor_.nested([&] { return statement(); }));
    }
    cursor_.take();
    return statements;
  }

 private:
  Statement statement() {
    Statement made{.line = cursor_.peek().line};
    if (cursor_.at(Lexeme::Kind::kText)) {
      made.subject.value = cursor_.take().text;
    } else if (cursor_.take().text == "{{") {
      made.subject = expressions_.tuple();
      cursor_.expect("}}");
    } else {
      read_tag(cursor_.take_name(), made);
      cursor_.expect("%}");
    }
    return made;
  }

  void read_tag(const std::string& name, Statement& made) {
    if (name == "if") {
      read_if(made);
    } else if (name == "for") {
      read_for(made);
    } else if (name == "set") {
      read_set(made);
    } else if (name == "macro") {
      read_macro(made);
    } else if (name == "filter") {
      read_captured(made, expressions_.filter({.kind = Expression::Kind::kCaptured}), "endfilter");
    } else if (name == "generation") {
      read_captured(made, {.kind = Expression::Kind::kCaptured}, "endgeneration");
    } else if (in_loop_ && (name == "break" || name == "continue")) {
      made.kind = name == "break" ? Kind::kBreak : Kind::kContinue;
    } else {
      throw Error("The tag '" + name + "' is not supported, or does not belong here.", made.line);
    }
  }

  Block body(std::initializer_list<std::string_view> enders, bool in_loop) {
    cursor_.expect("%}");
    const bool outer = std::exchange(in_loop_, in_loop);
    Block statements = block(enders);
    in_loop_ = outer;
    return statements;
  }

  Expression target() {
    Expression read = expressions_.tuple(&ExpressionParser::postfix);
    check_target(read);
    return read;
  }

  void read_if(Statement& made) {
    made.kind = Kind::kIf;
    made.subject = expressions_.tuple(&ExpressionParser::disjunction);
    made.body = body({"elif", "else", "endif"}, in_loop_);
    if (cursor_.at("elif")) {
      made.otherwise.push_back(cursor_.nested([&] {
        Statement next{.line = cursor_.take().line};
        read_if(next);
        return next;
      }));
      return;
    }
    if (cursor_.accept("else")) made.otherwise = body({"endif"}, in_loop_);
    cursor_.expect("endif");
  }

  void read_for(Statement& made) {
    made.kind = Kind::kFor;
    made.target = target();
    cursor_.expect("in");
    made.subject = expressions_.tuple(&ExpressionParser::disjunction);
    if (cursor_.accept("if")) made.condition = expressions_.conditional();
    made.body = body({"else", "endfor"}, true);
    if (cursor_.accept("else")) made.otherwise = body({"endfor"}, in_loop_);
    cursor_.expect("endfor");
  }

  void read_set(Statement& made) {
    made.kind = Kind::kSet;
    made.target = target();
    if (cursor_.accept("=")) {
      made.subject = expressions_.tuple();
    } else {
      read_captured(made, {.kind = Expression::Kind::kCaptured}, "endset");
    }
  }

  void read_captured(Statement& made, Expression subject, const std::string& ender) {
    while (cursor_.accept("|")) subject = expressions_.filter(std::move(subject));
    made.subject = std::move(subject);
    made.body = body({ender}, false);
    cursor_.expect(ender);
  }

  void read_macro(Statement& made) {
    made.kind = Kind::kMacro;
    made.target = {.kind = Expression::Kind::kVariable, .name = cursor_.take_name()};
    made.subject.kind = Expression::Kind::kTuple;
    cursor_.expect("(");
    while (!cursor_.at(")")) {
      const std::string name = cursor_.take_name();
      Expression fallback =
          cursor_.accept("=") ? expressions_.conditional() : Expression{.value = Value::undefined(name)};
      fallback.keyword = name;
      made.subject.operands.push_back(std::move(fallback));
      if (!cursor_.accept(",")) break;
    }
    cursor_.expect(")");
    made.body = body({"endmacro"}, false);
    cursor_.expect("endmacro");
  }

  Cursor cursor_;
  ExpressionParser expressions_;
  bool in_loop_ = false;
};

}  // namespace

Block parse(std::string_view source) { return Parser(source).block({}); }

}  // namespace trainyard::jinja
