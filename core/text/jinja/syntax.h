#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "text/jinja/value.h"

// The syntax tree of a Jinja template.

namespace trainyard::jinja {

struct Expression {
  enum class Kind : std::uint8_t {
    kLiteral,      // value
    kVariable,     // name
    kList,         // the items
    kTuple,        // the items
    kDictionary,   // key, value, key, value...
    kAttribute,    // owner; name
    kItem,         // owner, key
    kSlice,        // owner, start, stop, step
    kCall,         // function, arguments...
    kFilter,       // subject, arguments...; name
    kTest,         // subject, arguments...; name
    kNot,          // operand
    kAnd,          // left, right
    kOr,           // left, right
    kArithmetic,   // left, right; name is the symbol
    kComparison,   // left, right; name is the symbol
    kConditional,  // condition, then, otherwise
    kCaptured,     // the rendered body of the enclosing `set` or `filter` block
  };

  Kind kind = Kind::kLiteral;
  int line = 0;
  std::string name;
  Value value;
  std::vector<Expression> operands;
  /// The name of an argument or of a macro's parameter; "*" or "**" on an argument that is unpacked.
  std::string keyword;
  int height = 0;
};

struct Statement;
using Block = std::vector<Statement>;

struct Statement {
  enum class Kind : std::uint8_t { kPrint, kIf, kFor, kSet, kMacro, kBreak, kContinue };

  Kind kind = Kind::kPrint;
  int line = 0;
  /// What `for`, `set` or `macro` assigns to: a variable, a namespace's attribute or a tuple of targets.
  Expression target;
  /// The expression that is printed, tested, iterated or assigned. For a macro, a tuple of its parameters' defaults.
  Expression subject;
  /// The `if` of a `for`.
  std::optional<Expression> condition;
  Block body;
  Block otherwise;
};

}  // namespace trainyard::jinja
