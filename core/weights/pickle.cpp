#include "weights/pickle.h"

#include <fmt/format.h>

#include <unordered_map>

namespace trainyard {
namespace {

using Object = Pickle::Object;
using Objects = std::vector<Object*>;
using enum Pickle::Kind;

/// Named as in Python's pickletools.
enum class Opcode : std::uint8_t {
  kMark = '(',
  kEmptyTuple = ')',
  kStop = '.',
  kShortBinBytes = 'C',
  kBinBytes = 'B',
  kBinFloat = 'G',
  kBinInt = 'J',
  kBinInt1 = 'K',
  kBinInt2 = 'M',
  kNone = 'N',
  kBinPersId = 'Q',
  kReduce = 'R',
  kBinString = 'T',
  kShortBinString = 'U',
  kBinUnicode = 'X',
  kEmptyList = ']',
  kAppend = 'a',
  kBuild = 'b',
  kGlobal = 'c',
  kAppends = 'e',
  kBinGet = 'h',
  kLongBinGet = 'j',
  kBinPut = 'q',
  kLongBinPut = 'r',
  kSetItem = 's',
  kTuple = 't',
  kSetItems = 'u',
  kEmptyDict = '}',
  kProto = 0x80,
  kNewObj = 0x81,
  kTuple1 = 0x85,
  kTuple2 = 0x86,
  kTuple3 = 0x87,
  kNewTrue = 0x88,
  kNewFalse = 0x89,
  kLong1 = 0x8a,
  kShortBinUnicode = 0x8c,
  kStackGlobal = 0x93,
  kMemoize = 0x94,
  kFrame = 0x95,
};

class Unpickler {
 public:
  Unpickler(ByteCursor& input, std::deque<Object>& objects) : input_(input), objects_(objects) {}

  const Object* run() {
    for (std::int64_t count = 0; count < Pickle::kMaxInstructions; ++count) {
      const auto opcode = static_cast<Opcode>(input_.number<std::uint8_t>());
      if (opcode == Opcode::kStop) return &top();
      if (!read_value(opcode) && !combine(opcode) && !run_stack_or_memo_op(opcode)) {
        throw FileError(input_.file(), fmt::format("The file is damaged, or holds more than weights: it has the pickle "
                                                   "instruction {:#04x}.",
                                                   static_cast<int>(opcode)));
      }
    }
    throw FileError(input_.file(), fmt::format("The pickled state dict has more than {} pickle instructions.",
                                               Pickle::kMaxInstructions));
  }

 private:
  // Each of the next three functions returns whether it handled the opcode.

  bool read_value(Opcode opcode) {
    using enum Opcode;
    switch (opcode) {
      case kNone:
        return push({});
      case kBinFloat:
        input_.take(sizeof(double));
        return push({});
      case kNewFalse:
      case kNewTrue:
        return push({kInteger, opcode == kNewTrue ? 1 : 0});
      case kBinInt1:
        return push({kInteger, input_.number<std::uint8_t>()});
      case kBinInt2:
        return push({kInteger, input_.number<std::uint16_t>()});
      case kBinInt:
        return push({kInteger, input_.number<std::int32_t>()});
      case kLong1:
        return push(long_integer(input_.take(input_.number<std::uint8_t>())));
      case kShortBinBytes:
      case kShortBinString:
      case kShortBinUnicode:
        return push({.kind = kText, .text = input_.take(input_.number<std::uint8_t>())});
      case kBinBytes:
      case kBinString:
      case kBinUnicode:
        return push({.kind = kText, .text = input_.take(input_.number<std::uint32_t>())});
      case kGlobal: {
        const std::string_view module = input_.line();
        return push({.kind = kName, .text = input_.line(), .module = module});
      }
      case kEmptyTuple:
      case kEmptyList:
        return push({kSequence});
      case kEmptyDict:
        return push({kDict});
      default:
        return false;
    }
  }

  bool combine(Opcode opcode) {
    using enum Opcode;
    switch (opcode) {
      case kTuple:
        return push({.kind = kSequence, .parts = pop_to_mark()});
      case kTuple1:
      case kTuple2:
      case kTuple3:
        return push({.kind = kSequence, .parts = pop(1 + static_cast<int>(opcode) - static_cast<int>(kTuple1))});
      case kAppend:
        return extend(&Object::parts, pop(1));
      case kAppends:
        return extend(&Object::parts, pop_to_mark());
      case kSetItem:
        return extend(&Object::entries, pop(2));
      case kSetItems:
        return extend(&Object::entries, pop_to_mark());
      case kStackGlobal: {
        const Objects names = pop(2);
        return push({.kind = kName, .text = names[1]->text, .module = names[0]->text});
      }
      case kReduce:
      case kNewObj:
        return push({.kind = kCall, .parts = pop(2)});
      case kBinPersId:
        return push({.kind = kPersistent, .parts = pop(1)});
      case kBuild:
        // Discards attributes, such as a state dict's _metadata.
        pop(1);
        return true;
      default:
        return false;
    }
  }

  bool run_stack_or_memo_op(Opcode opcode) {
    using enum Opcode;
    switch (opcode) {
      case kProto:
      case kFrame:
        input_.take(opcode == kProto ? 1 : sizeof(std::uint64_t));
        return true;
      case kMark:
        marks_.push_back(stack_.size());
        return true;
      case kBinPut:
        return memo_put(input_.number<std::uint8_t>());
      case kLongBinPut:
        return memo_put(input_.number<std::uint32_t>());
      case kMemoize:
        return memo_put(memo_.size());
      case kBinGet:
        return memo_get(input_.number<std::uint8_t>());
      case kLongBinGet:
        return memo_get(input_.number<std::uint32_t>());
      default:
        return false;
    }
  }

  static Object long_integer(std::string_view bytes) {
    if (bytes.size() > sizeof(std::int64_t)) return {};
    if (bytes.empty()) return {kInteger};
    std::int64_t value = (static_cast<unsigned char>(bytes.back()) & 0x80U) != 0 ? -1 : 0;
    std::memcpy(&value, bytes.data(), bytes.size());
    return {kInteger, value};
  }

  void require(bool condition) const {
    if (!condition) throw_truncated(input_.file());
  }

  [[nodiscard]] std::size_t above_mark() const { return stack_.size() - (marks_.empty() ? 0 : marks_.back()); }

  Object& top() {
    require(above_mark() > 0);
    return *stack_.back();
  }

  bool push(Object object) {
    stack_.push_back(&objects_.emplace_back(std::move(object)));
    return true;
  }

  Objects pop(std::size_t count) {
    require(count <= above_mark());
    Objects popped(stack_.end() - static_cast<std::ptrdiff_t>(count), stack_.end());
    stack_.resize(stack_.size() - count);
    return popped;
  }

  Objects pop_to_mark() {
    require(!marks_.empty());
    Objects popped = pop(above_mark());
    marks_.pop_back();
    return popped;
  }

  bool extend(Objects Object::* member, const Objects& more) {
    Object& target = top();
    const bool takes_entries = (target.kind == kDict || target.kind == kCall) && more.size() % 2 == 0;
    require(member == &Object::entries ? takes_entries : target.kind == kSequence);
    (target.*member).insert((target.*member).end(), more.begin(), more.end());
    return true;
  }

  bool memo_put(std::size_t key) {
    memo_[key] = &top();
    return true;
  }

  bool memo_get(std::size_t key) {
    require(memo_.contains(key));
    stack_.push_back(memo_[key]);
    return true;
  }

  ByteCursor& input_;
  std::deque<Object>& objects_;
  Objects stack_;
  std::vector<std::size_t> marks_;
  std::unordered_map<std::size_t, Object*> memo_;
};

}  // namespace

Pickle::Pickle(ByteCursor& input) : root_(Unpickler(input, objects_).run()) {}

}  // namespace trainyard
