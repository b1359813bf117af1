#pragma once

#include <functional>
#include <string>
#include <vector>

#include "text/piece.h"
#include "text/tokenizer/description.h"

namespace trainyard::text {

/// A text as cut so far. Using one again saves its allocations.
struct Words {
  Piece piece;
  /// In order, and none is empty.
  std::vector<Span> spans;
  /// What `piece` views once a step has rewritten it.
  PieceBuffer rewritten;
  /// Where a step gathers the next spans.
  std::vector<Span> finer;
};

/// The "pre_tokenizer" of tokenizer.json: cuts text into the words inside which tokens merge.
class PreTokenizer {
 public:
  /// With `cut_at_spaces`, words are also cut before each run of space marks.
  PreTokenizer(const Description& description, bool cut_at_spaces);

  void split(const Piece& piece, Words& words) const;
  /// Whether a word still has to go through spell_bytes(). A last ByteLevel step leaves that to the caller, who can
  /// skip it for a word met before.
  [[nodiscard]] bool leaves_bytes_to_spell() const { return leaves_bytes_to_spell_; }

 private:
  std::vector<std::function<void(Words&)>> steps_;
  bool leaves_bytes_to_spell_ = false;
};

/// Adds `word` in the alphabet of a byte-level vocabulary.
void spell_bytes(const Piece& word, PieceBuffer& spelled);

/// "always", "first" or "never": where a Metaspace component puts a space before the text.
std::string prepend_scheme(const Description& metaspace);

}  // namespace trainyard::text
