#include "modalities/text/document_parts.h"

#include <algorithm>
#include <cctype>
#include <span>

namespace trainyard {
namespace {

/// Far longer than any token, or than a pre-tokenizer's lookaround.
constexpr std::size_t kContextBytes = 512;

std::size_t context_start(std::string_view text, std::size_t cut) { return character_start(text, cut - kContextBytes); }

/// Scripts without spaces end words with full-width punctuation, and minified code with ASCII punctuation.
bool ends_word(std::string_view text, std::size_t offset) {
  const auto before = static_cast<unsigned char>(text[offset - 1]);
  const auto after = static_cast<unsigned char>(text[offset]);
  if (after == ' ' || after == '\n') return before > ' ';
  const std::string_view next = text.substr(offset, 3);
  if (next == "。" || next == "，") return text.substr(offset - next.size(), next.size()) != next;
  return before < 0x80 && after < 0x80 && std::isalnum(before) != 0 && std::ispunct(after) != 0;
}

RawRow part_of(const TextWindow& window, std::size_t size, std::size_t context, bool continues) {
  return {.kind = RawRow::Kind::kText,
          .text = std::string(window.text().substr(0, size)),
          .line = window.line(),
          .context_bytes = context,
          .continues = continues};
}

}  // namespace

DocumentParts::DocumentParts(TextFormat format, std::size_t part_bytes)
    : format_(std::move(format)), part_bytes_(std::max(part_bytes, kContextBytes)) {
  const std::vector<Token> wrapped = format_.encode("a", true);
  const auto plain = std::ranges::search(wrapped, format_.encode("a", false));
  prefix_.assign(wrapped.begin(), plain.begin());
  suffix_.assign(plain.end(), wrapped.end());
}

std::size_t DocumentParts::emit_parts(TextWindow& window, const std::function<bool(RawRow)>& sink) const {
  std::size_t context = 0;
  while (const std::optional<std::size_t> cut = find_cut(window, context + part_bytes_)) {
    if (!sink(part_of(window, *cut, context, true))) break;
    const std::size_t start = context_start(window.text(), *cut);
    window.drop(start);
    context = *cut - start;
  }
  return context;
}

void DocumentParts::read(TextWindow& window, const RowSink& sink) const {
  if (!window.drop_blank_lines()) return;
  const std::size_t context = emit_parts(window, [&](RawRow part) {
    sink(std::move(part));
    return true;
  });
  sink(part_of(window, window.text().find('\n', window.text().find_last_not_of(kBlank)), context, false));
}

std::vector<Token> DocumentParts::encode_whole(std::string_view text, std::size_t enough) const {
  TextWindow window({}, [&](std::string& block) {
    const std::string_view next = text.substr(0, part_bytes_);
    block += next;
    text.remove_prefix(next.size());
    return !next.empty();
  });
  std::vector<Token> ids;
  const auto add = [&](const RawRow& part) {
    std::ranges::copy(encode(part), std::back_inserter(ids));
    return ids.size() < enough;
  };
  const std::size_t context = emit_parts(window, add);
  if (ids.size() < enough) add(part_of(window, std::string::npos, context, false));
  return ids;
}

std::vector<Token> DocumentParts::encode(const RawRow& part) const {
  std::vector<Token> ids = format_.encode(part.text, false);
  if (part.context_bytes == 0) {
    if (std::ranges::mismatch(prefix_, ids).in1 != prefix_.end())
      ids.insert(ids.begin(), prefix_.begin(), prefix_.end());
  } else {
    const std::vector<Token> context = format_.encode(std::string_view(part.text).substr(0, part.context_bytes), false);
    if (std::ranges::mismatch(context, ids).in1 != context.end()) {
      throw std::runtime_error(
          "This tokenizer looks too far ahead for a document to be cut. Split the document into shorter rows.");
    }
    ids.erase(ids.begin(), ids.begin() + std::ssize(context));
  }
  const bool is_closed = std::ranges::equal(suffix_, std::span(ids).last(std::min(ids.size(), suffix_.size())));
  if (!part.continues && !is_closed) ids.insert(ids.end(), suffix_.begin(), suffix_.end());
  return ids;
}

bool DocumentParts::is_safe_cut(std::string_view text, std::size_t cut) const {
  const std::size_t start = context_start(text, cut);
  const std::string_view around = text.substr(start, character_start(text, cut + kContextBytes) - start);
  // Trailing whitespace may be the end of the file, which is not part of the document.
  if (around.find_first_not_of(kBlank, cut - start) == std::string_view::npos || find_invalid_utf8(around))
    return false;
  const std::vector<Token> before = format_.encode(around.substr(0, cut - start), false);
  return std::ranges::mismatch(before, format_.encode(around, false)).in1 == before.end();
}

std::optional<std::size_t> DocumentParts::find_cut(TextWindow& window, std::size_t from) const {
  constexpr std::size_t kMaxCharacterBytes = 4;
  for (std::size_t cut = from; window.reach(cut + kContextBytes + kMaxCharacterBytes); ++cut) {
    if (!ends_word(window.text(), cut)) continue;
    if (is_safe_cut(window.text(), cut)) return cut;
    cut += kContextBytes / 2;  // Bounds the cost of failed attempts to a few times that of tokenizing.
  }
  return std::nullopt;
}

}  // namespace trainyard
