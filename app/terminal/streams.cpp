#include "terminal/streams.h"

#include <unistd.h>

#include <cstdio>
#include <iostream>
#include <memory>
#include <stdexcept>

#include "base/system.h"
#include "terminal/escaping.h"

namespace trainyard {
namespace {

/// Escapes text and writes it to a C stream. Like the default buffer, it leaves buffering to that stream.
class EscapingBuffer : public std::streambuf {
 public:
  explicit EscapingBuffer(std::FILE* file) : file_(file) {}

  void keep_exact() { is_exact_ = true; }
  void finish() { write(escaper_.finish()); }

 protected:
  std::streamsize xsputn(const char* text, std::streamsize size) override {
    const std::string_view piece(text, size);
    // The C stream's own lock, unlike a mutex, is free again in a forked child.
    ::flockfile(file_);
    const std::unique_ptr<std::FILE, decltype(&::funlockfile)> lock(file_, ::funlockfile);
    return (is_exact_ ? write(piece) : write(escaper_.escape(piece))) ? size : 0;
  }

  int_type overflow(int_type letter) override {
    if (letter == traits_type::eof()) return traits_type::not_eof(letter);
    const char byte = traits_type::to_char_type(letter);
    return xsputn(&byte, 1) == 1 ? letter : traits_type::eof();
  }

  int sync() override { return std::fflush(file_); }

 private:
  bool write(std::string_view text) { return std::fwrite(text.data(), 1, text.size(), file_) == text.size(); }

  std::FILE* file_;
  Escaper escaper_;
  bool is_exact_ = false;
};

EscapingBuffer& output_buffer() { return dynamic_cast<EscapingBuffer&>(*std::cout.rdbuf()); }

std::FILE* file_of(const std::ostream& stream) { return &stream == &std::cout ? stdout : stderr; }

}  // namespace

void escape_standard_streams() {
  // Never deleted, since the streams are flushed after static objects are destroyed.
  std::cout.rdbuf(new EscapingBuffer(stdout));
  std::cerr.rdbuf(new EscapingBuffer(stderr));
}

void keep_redirected_output_exact() {
  if (::isatty(STDOUT_FILENO) != 1) output_buffer().keep_exact();
}

void flush_output() {
  if (!std::cout.flush() || std::ferror(stdout) != 0) {
    throw std::runtime_error("Cannot write to standard output, so it is incomplete. Is its disk full?");
  }
}

void finish_output() {
  output_buffer().finish();
  flush_output();
}

bool supports_ansi(const std::ostream& stream) {
  return ::isatty(::fileno(file_of(stream))) == 1 && environment("TERM") != "dumb";
}

void write_control(const std::ostream& stream, std::string_view sequence) {
  std::fwrite(sequence.data(), 1, sequence.size(), file_of(stream));
}

}  // namespace trainyard
