#pragma once

#include <cstdint>
#include <deque>
#include <string_view>
#include <vector>

#include "weights/byte_cursor.h"

namespace trainyard {

/// A Python pickle as inert data. Where Python would import a name or call it, this only notes that it was asked to.
class Pickle {
 public:
  enum class Kind : std::uint8_t {
    kOther,  ///< None, a float, or an integer beyond 64 bits.
    kInteger,
    kText,
    kSequence,    ///< A tuple or a list: `parts`.
    kDict,        ///< `entries`.
    kName,        ///< `text` in `module`.
    kCall,        ///< `parts` are what is called and its arguments. It may have `entries`, as an OrderedDict has.
    kPersistent,  ///< Refers to something outside the pickle, by its one part.
  };

  /// Objects may be shared, and may hold themselves.
  struct Object {
    Kind kind = Kind::kOther;
    std::int64_t integer = 0;
    std::string_view text;
    std::string_view module;
    std::vector<Object*> parts;
    std::vector<Object*> entries;  ///< Keys and values in turn.
  };

  /// Bounds memory, and is a hundred times what the largest models need.
  static constexpr std::int64_t kMostInstructions = 4'000'000;

  /// Reads one pickle of protocol 2 to 5, leaving `input` after it. Its bytes must outlive this. Throws FileError.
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
