// Stands in for libFuzzer in an ordinary build: gives a target each file of a folder, and fails if there is none.

#include <cstdint>
#include <filesystem>
#include <fstream>
#include <iostream>
#include <iterator>
#include <span>
#include <vector>

// NOLINTNEXTLINE(readability-identifier-naming): libFuzzer's name.
extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t* data, std::size_t size);

int main(int argc, char** argv) {
  int replayed = 0;
  for (const char* folder : std::span(argv, argc).subspan(1)) {
    for (const auto& entry : std::filesystem::directory_iterator(folder)) {
      std::cerr << entry.path().native() << '\n';
      std::ifstream file(entry.path(), std::ios::binary);
      const std::vector<std::uint8_t> bytes(std::istreambuf_iterator<char>(file), {});
      LLVMFuzzerTestOneInput(bytes.data(), bytes.size());
      ++replayed;
    }
  }
  return replayed > 0 ? 0 : 1;
}
