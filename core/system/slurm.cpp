#include "system/slurm.h"

#include <fmt/format.h>

#include <charconv>

#include "base/error.h"

namespace trainyard::slurm {
namespace {

/// Above any cluster's size, and low enough that a mistyped range cannot fill the memory.
constexpr std::size_t kMaxItems = 1U << 20U;

class ListReader {
 public:
  ListReader(std::string_view list, const char* example) : list_(list), rest_(list), example_(example) {}

  /// Skips `text` and returns true if it comes next.
  bool consume(std::string_view text) {
    if (!rest_.starts_with(text)) return false;
    rest_.remove_prefix(text.size());
    return true;
  }

  std::string_view until_any_of(const char* stops) {
    const std::string_view text = rest_.substr(0, rest_.find_first_of(stops));
    rest_.remove_prefix(text.size());
    return text;
  }

  [[nodiscard]] std::size_t number(std::string_view digits) const {
    std::uint32_t value = 0;
    const auto [end, error] = std::from_chars(digits.begin(), digits.end(), value);
    require(error == std::errc() && end == digits.end());
    return value;
  }

  void require(bool condition) const {
    if (condition) return;
    throw InputError(fmt::format("Cannot read Slurm's list '{}'. Expected one like {}.", list_, example_));
  }

  void require_end() const { require(rest_.empty()); }

 private:
  std::string_view list_;
  std::string_view rest_;
  const char* example_;
};

/// Reads from after a `[` through its `]`. Numbers are zero-padded to the width of their range's first number.
std::vector<std::string> read_numbers(ListReader& reader) {
  std::vector<std::string> numbers;
  for (bool more = true; more; more = reader.consume(",")) {
    const std::string_view digits = reader.until_any_of("-,]");
    const std::size_t first = reader.number(digits);
    const std::size_t last = reader.consume("-") ? reader.number(reader.until_any_of(",]")) : first;
    reader.require(first <= last && numbers.size() + (last - first) < kMaxItems);
    for (std::size_t one = first; one <= last; ++one) numbers.push_back(fmt::format("{:0{}}", one, digits.size()));
  }
  reader.require(reader.consume("]"));
  return numbers;
}

std::vector<std::string> read_names(ListReader& reader) {
  std::vector<std::string> names = {std::string(reader.until_any_of("[],"))};
  while (reader.consume("[")) {
    const std::vector<std::string> numbers = read_numbers(reader);
    const std::string_view after = reader.until_any_of("[],");
    reader.require(names.size() * numbers.size() <= kMaxItems);
    std::vector<std::string> longer;
    for (const std::string& name : names) {
      for (const std::string& number : numbers) longer.push_back(fmt::format("{}{}{}", name, number, after));
    }
    names = std::move(longer);
  }
  reader.require(!names.front().empty());
  return names;
}

}  // namespace

std::vector<std::string> expand_hosts(std::string_view list) {
  ListReader reader(list, "gpu[01-04,07]");
  std::vector<std::string> hosts;
  for (bool more = true; more; more = reader.consume(",")) {
    for (std::string& name : read_names(reader)) hosts.push_back(std::move(name));
  }
  reader.require_end();
  return hosts;
}

std::vector<int> expand_counts(std::string_view list) {
  ListReader reader(list, "2(x3),1");
  std::vector<int> counts;
  for (bool more = true; more; more = reader.consume(",")) {
    const std::size_t count = reader.number(reader.until_any_of("(,"));
    std::size_t times = 1;
    if (reader.consume("(x")) {
      times = reader.number(reader.until_any_of(")"));
      reader.require(reader.consume(")"));
    }
    reader.require(count <= kMaxItems && counts.size() + times <= kMaxItems);
    counts.insert(counts.end(), times, static_cast<int>(count));
  }
  reader.require_end();
  return counts;
}

int port_of_step(std::int64_t job, std::int64_t step) {
  // Stays below 32768, where Linux's ephemeral ports begin.
  return static_cast<int>(20000 + (17 * job + step) % 10000);
}

}  // namespace trainyard::slurm
