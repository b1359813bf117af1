#pragma once

#include "text/jinja/cursor.h"
#include "text/jinja/syntax.h"

namespace trainyard::jinja {

/// Reads expressions with Jinja's precedence, from the loosest binding down.
class ExpressionParser {
 public:
  using Level = Expression (ExpressionParser::*)();

  explicit ExpressionParser(Cursor& cursor) : cursor_(&cursor) {}

  /// One expression of `level`, or a tuple of them without parentheses.
  Expression tuple(Level level = &ExpressionParser::conditional);
  Expression conditional();
  Expression disjunction();
  /// A literal, a name or something in brackets, with any attributes, indexes and calls after it.
  Expression postfix();
  /// `name(arguments)`, applied to `subject`.
  Expression filter(Expression subject);

 private:
  using Kind = Expression::Kind;

  Expression chain(Kind kind, std::initializer_list<std::string_view> symbols, Level operand);
  Expression conjunction();
  Expression negation();
  Expression comparison();
  Expression sum();
  Expression concatenation();
  Expression product();
  Expression power();
  Expression filtered();
  Expression signed_operand();
  Expression primary();
  Expression number();
  Expression collection(Kind kind, const std::string& closer);
  Expression subscript(Expression owner);
  Expression test(Expression subject);
  void read_arguments(Expression& call);

  [[nodiscard]] Expression literal(Value value) const;
  [[nodiscard]] Expression node(Kind kind, std::string name = {}) const;
  [[nodiscard]] Expression node(Kind kind, std::string name, Expression first) const;
  [[nodiscard]] Expression node(Kind kind, std::string name, Expression first, Expression second) const;

  Cursor* cursor_;
};

}  // namespace trainyard::jinja
