#pragma once

#include <cstdint>
#include <deque>
#include <string_view>
#include <vector>

#include "weights/byte_cursor.h"

namespace trainyard {

/// Parses a Python pickle into plain data. Imports and calls are recorded, never executed.
class Pickle {
 public:
  enum class Kind : std::uint8_t {
    kOther,  ///< None, a float, or an integer beyond 64 bits.
    kInteger,
    kText,
    kSequence,    ///< A tuple or a list: `parts`.
    kDict,        ///< `entries`.
    kName,        ///< `text` in `module`.
    kCall,        ///< `parts` are the callable and its arguments. An OrderedDict also has `entries`.
    kPersistent,  ///< A persistent id, which refers to data outside the pickle. It has one part.
  };

  /// Objects may be shared or cyclic.
  struct Object {
    Kind kind = Kind::kOther;
    std::int64_t integer = 0;
    std::string_view text;
    std::string_view module;
    std::vector<Object*> parts;
    std::vector<Object*> entries;  ///< Alternating keys and values.
  };

  /// Bounds memory, and is a hundred times what the largest models need.
  static constexpr std::int64_t kMaxInstructions = 4'000'000;

  /// Reads one pickle of protocol 2 to 5 and advances `input` past it. The input bytes must outlive this object. Throws
  /// FileError.
  explicit Pickle(ByteCursor& input);
  Pickle(const Pickle&) = delete;
  Pickle& operator=(const Pickle&) = delete;
  Pickle(Pickle&&) = delete;
  Pickle& operator=(Pickle&&) = delete;
  ~Pickle() = default;

  [[nodiscard]] const Object& root() const { return *root_; }
  [[nodiscard]] const std::deque<Object>& objects() const { return objects_; }

 private:
  std::deque<Object> objects_;
  const Object* root_;
};

}  // namespace trainyard
