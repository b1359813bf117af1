#include "text/tokenizer/sentencepiece_model.h"

#include <fmt/format.h>
#include <sentencepiece_processor.h>

#include <algorithm>
#include <cmath>
#include <protozero/pbf_reader.hpp>
#include <tuple>
#include <unordered_set>

#include "text/tokenizer/added_tokens.h"
#include "text/tokenizer/base64.h"
#include "text/tokenizer/model.h"
#include "text/tokenizer/tokenizer_config.h"
#include "text/unicode.h"

namespace trainyard::text {
namespace {

struct SentencePiece {
  /// With the numbers that sentencepiece gives them.
  enum class Kind : std::uint8_t { kNormal = 1, kUnknown, kControl, kUserDefined, kUnused, kByte };

  std::string text;
  float score = 0;
  Kind kind = Kind::kNormal;
};

using Kind = SentencePiece::Kind;
using Pieces = std::vector<SentencePiece>;
using protozero::pbf_reader;

// Sentencepiece trains no piece above 512 characters. Finding a piece's merges takes the square of its size.
constexpr std::size_t kLongestPiece = 2048;

constexpr std::uint32_t bytes_field(std::uint32_t number) {
  return protozero::tag_and_type(number, protozero::pbf_wire_type::length_delimited);
}
constexpr std::uint32_t number_field(std::uint32_t number) {
  return protozero::tag_and_type(number, protozero::pbf_wire_type::varint);
}

/// What the library's interface does not tell. The field numbers and defaults are those of sentencepiece_model.proto.
struct ModelFile {
  static constexpr int kUnigram = 1;
  static constexpr int kBpe = 2;

  Pieces pieces;
  int type = kUnigram;
  bool space_is_suffix = false;
  bool byte_fallback = false;
  std::string character_map;
  bool adds_prefix = true;
  bool removes_extra_spaces = true;
  bool marks_spaces = true;
};

SentencePiece read_piece(pbf_reader fields) {
  SentencePiece piece;
  while (fields.next()) {
    switch (fields.tag_and_type()) {
      case bytes_field(1):
        piece.text = fields.get_string();
        break;
      case protozero::tag_and_type(2, protozero::pbf_wire_type::fixed32):
        piece.score = fields.get_float();
        break;
      case number_field(3):
        piece.kind = static_cast<Kind>(fields.get_enum());
        break;
      default:
        fields.skip();
    }
  }
  return piece;
}

void read_trainer(pbf_reader fields, ModelFile& file) {
  while (fields.next()) {
    switch (fields.tag_and_type()) {
      case number_field(3):
        file.type = fields.get_enum();
        break;
      case number_field(24):
        file.space_is_suffix = fields.get_uint64() != 0;
        break;
      case number_field(35):
        file.byte_fallback = fields.get_uint64() != 0;
        break;
      default:
        fields.skip();
    }
  }
}

void read_normalizer(pbf_reader fields, ModelFile& file) {
  while (fields.next()) {
    switch (fields.tag_and_type()) {
      case bytes_field(2):
        file.character_map = fields.get_string();
        break;
      case number_field(3):
        file.adds_prefix = fields.get_uint64() != 0;
        break;
      case number_field(4):
        file.removes_extra_spaces = fields.get_uint64() != 0;
        break;
      case number_field(5):
        file.marks_spaces = fields.get_uint64() != 0;
        break;
      default:
        fields.skip();
    }
  }
}

/// With no pieces if `model` is something else.
ModelFile read_model_file(std::string_view model) {
  ModelFile file;
  try {
    for (pbf_reader fields(model.data(), model.size()); fields.next();) {
      switch (fields.tag_and_type()) {
        case bytes_field(1):
          file.pieces.push_back(read_piece(fields.get_message()));
          break;
        case bytes_field(2):
          read_trainer(fields.get_message(), file);
          break;
        case bytes_field(3):
          read_normalizer(fields.get_message(), file);
          break;
        default:
          fields.skip();
      }
    }
  } catch (const protozero::exception&) {
    return {};
  }
  const auto is_sound = [](const SentencePiece& piece) {
    return !piece.text.empty() && piece.text.size() <= kLongestPiece && is_utf8(piece.text) &&
           std::isfinite(piece.score) && piece.kind >= Kind::kNormal && piece.kind <= Kind::kByte;
  };
  return std::ranges::all_of(file.pieces, is_sound) ? file : ModelFile();
}

/// A config may give a spare piece another text.
void rename_pieces(const Json& config, Pieces& pieces) {
  std::unordered_set<std::string> taken;
  for (const SentencePiece& piece : pieces) taken.insert(piece.text);
  for (const auto& [id, token] : listed_tokens(config)) {
    const auto content = token.at("content").get<std::string>();
    if (id >= 0 && id < std::ssize(pieces) && !content.empty() && taken.insert(content).second) {
      pieces[id] = {.text = content, .kind = Kind::kControl};
    }
  }
}

/// Sentencepiece joins the two neighbours that make the piece with the highest score, and among equals the leftmost.
/// Llama's runs of spaces all have one score; preferring the longest left half grows them from the left as well.
Description merges_of(const Pieces& pieces) {
  std::unordered_set<std::string_view> mergeable;
  for (const SentencePiece& piece : pieces) {
    if (piece.kind == Kind::kNormal) mergeable.insert(piece.text);
  }
  std::vector<std::tuple<float, std::size_t, std::string_view>> ranked;
  for (const SentencePiece& piece : pieces) {
    const std::string_view text = piece.text;
    for (std::size_t cut = 1; piece.kind == Kind::kNormal && cut < text.size(); ++cut) {
      if (mergeable.contains(text.substr(0, cut)) && mergeable.contains(text.substr(cut))) {
        ranked.emplace_back(piece.score, cut, text);
      }
    }
  }
  std::ranges::sort(ranked, std::greater<>());
  Description merges = Description::array();
  for (const auto& [score, cut, text] : ranked) {
    merges.push_back(Description::array({text.substr(0, cut), text.substr(cut)}));
  }
  return merges;
}

/// Matches the user-defined pieces, which sentencepiece never splits or joins. Empty if there are none.
std::string user_defined_pattern(const Pieces& pieces) {
  std::vector<std::string_view> texts;
  for (const SentencePiece& piece : pieces) {
    if (piece.kind == Kind::kUserDefined) texts.emplace_back(piece.text);
  }
  // A piece then comes before those that begin it.
  std::ranges::sort(texts, std::greater<>());
  std::string pattern;
  for (const std::string_view text : texts) {
    if (!pattern.empty()) pattern += '|';
    for (const char next : text) {
      if (std::string_view(R"(\^$.|?*+()[]{})").find(next) != std::string::npos) pattern += '\\';
      pattern += next;
    }
  }
  return pattern;
}

Description describe_model(const ModelFile& file, int unknown, bool has_user_defined) {
  Description model{{"byte_fallback", file.byte_fallback}};
  Description& vocabulary = model["vocab"];
  if (file.type == ModelFile::kUnigram) {
    for (const SentencePiece& piece : file.pieces) vocabulary.push_back(Description::array({piece.text, piece.score}));
    model.update({{"type", "Unigram"}, {"unk_id", static_cast<unsigned>(unknown)}});
    return model;
  }
  for (std::size_t id = 0; id < file.pieces.size(); ++id) vocabulary[file.pieces[id].text] = id;
  model["merges"] = merges_of(file.pieces);
  model.update({{"type", "BPE"},
                {"unk_token", file.pieces.at(unknown).text},
                {"fuse_unk", true},
                {"ignore_merges", has_user_defined}});
  return model;
}

Description replacement(const char* kind, std::string_view pattern, std::string_view content) {
  return {{"type", "Replace"}, {"pattern", {{kind, pattern}}}, {"content", content}};
}

/// In the legacy way, the text after each added token is a text of its own, with a space put before it.
Description describe_normalizer(const ModelFile& file, bool legacy) {
  Description steps = Description::array();
  if (!file.character_map.empty()) {
    steps.push_back({{"type", "Precompiled"}, {"precompiled_charsmap", to_base64(file.character_map)}});
  }
  if (file.removes_extra_spaces) {
    steps.push_back(replacement("Regex", " {2,}", " "));
    // Otherwise a first space stands for the one that Metaspace would add.
    steps.push_back(replacement("Regex", legacy || !file.adds_prefix ? R"(\A | \z)" : R"( \z)", ""));
  }
  if (file.adds_prefix && legacy) steps.push_back({{"type", "Prepend"}, {"prepend", kSpaceMark}});
  steps.push_back(replacement("String", " ", kSpaceMark));
  return {{"type", "Sequence"}, {"normalizers", steps}};
}

Description describe_pre_tokenizer(bool adds_prefix, const std::string& user_defined) {
  Description steps = Description::array();
  if (adds_prefix) {
    steps.push_back(
        {{"type", "Metaspace"}, {"replacement", kSpaceMark}, {"prepend_scheme", "first"}, {"split", false}});
  }
  if (!user_defined.empty()) {
    steps.push_back(
        {{"type", "Split"}, {"pattern", {{"Regex", user_defined}}}, {"behavior", "Isolated"}, {"invert", false}});
  }
  return steps.empty() ? Description() : Description{{"type", "Sequence"}, {"pretokenizers", steps}};
}

Description describe_decoder(const ModelFile& file) {
  Description steps = Description::array();
  steps.push_back(replacement("String", kSpaceMark, " "));
  if (file.byte_fallback) steps.push_back({{"type", "ByteFallback"}});
  steps.push_back({{"type", "Fuse"}});
  if (file.adds_prefix) steps.push_back({{"type", "Strip"}, {"content", " "}, {"start", 1}, {"stop", 0}});
  return {{"type", "Sequence"}, {"decoders", steps}};
}

Description describe_control_pieces(const Pieces& pieces) {
  Description tokens = Description::array();
  for (Token id = 0; id < std::ssize(pieces); ++id) {
    if (pieces[id].kind == Kind::kControl || pieces[id].kind == Kind::kUnknown) {
      tokens.push_back(describe({.content = pieces[id].text, .id = id, .special = true}));
    }
  }
  return tokens;
}

void refuse_what_we_lack(const ModelFile& file) {
  if (file.type != ModelFile::kUnigram && file.type != ModelFile::kBpe) {
    refuse_component("sentencepiece model type", "word or char");
  }
  if (file.space_is_suffix) refuse_component("sentencepiece option", "treat_whitespace_as_suffix");
  if (!file.marks_spaces) refuse_component("sentencepiece option", "escape_whitespaces=false");
}

void complete_config(const sentencepiece::SentencePieceProcessor& processor, const Pieces& pieces, Json& config) {
  for (const auto& [name, id] : {std::pair("bos_token", processor.bos_id()), std::pair("eos_token", processor.eos_id()),
                                 std::pair("unk_token", processor.unk_id())}) {
    // Early conversions of Llama name each of them "".
    if (id >= 0 && config.value(name, Json("")) == Json("")) config[name] = pieces.at(id).text;
  }
  config.emplace("add_bos_token", true);
  // A normalized token would be looked for with the space that the normalizer puts before it.
  if (const auto listed = config.find("added_tokens_decoder"); listed != config.end()) {
    for (Json& token : *listed) token["normalized"] = false;
  }
}

}  // namespace

Description describe_sentencepiece(std::string_view model, Json& config) {
  ModelFile file = read_model_file(model);
  sentencepiece::SentencePieceProcessor processor;
  if (file.pieces.empty() || !processor.LoadFromSerializedProto(model).ok() ||
      processor.GetPieceSize() != std::ssize(file.pieces)) {
    throw DescriptionError(
        "This is not a whole sentencepiece model. Download it again; for Llama 3, whose file of this name is of "
        "another kind, use the folder that has tokenizer.json.");
  }
  refuse_what_we_lack(file);
  rename_pieces(config, file.pieces);
  complete_config(processor, file.pieces, config);

  const bool legacy = config.value("legacy", Json()) != false;
  file.adds_prefix = file.adds_prefix && config.value("add_prefix_space", Json()) != false;
  const std::string user_defined = user_defined_pattern(file.pieces);
  Description description{{"version", "1.0"},
                          {"added_tokens", describe_control_pieces(file.pieces)},
                          {"normalizer", describe_normalizer(file, legacy)},
                          {"pre_tokenizer", describe_pre_tokenizer(file.adds_prefix && !legacy, user_defined)},
                          {"decoder", describe_decoder(file)}};
  description["model"] = describe_model(file, processor.unk_id(), !user_defined.empty());
  return description;
}

}  // namespace trainyard::text
