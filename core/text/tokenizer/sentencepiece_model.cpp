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
  /// The values are those of sentencepiece_model.proto.
  enum class Kind : std::uint8_t { kNormal = 1, kUnknown, kControl, kUserDefined, kUnused, kByte };

  std::string text;
  float score = 0;
  Kind kind = Kind::kNormal;
};

using Kind = SentencePiece::Kind;
using Pieces = std::vector<SentencePiece>;
using protozero::pbf_reader;

// Sentencepiece limits pieces to 512 characters. Finding a piece's merges is quadratic in its length.
constexpr std::size_t kMaxPieceBytes = 2048;

constexpr std::uint32_t bytes_field(std::uint32_t number) {
  return protozero::tag_and_type(number, protozero::pbf_wire_type::length_delimited);
}
constexpr std::uint32_t number_field(std::uint32_t number) {
  return protozero::tag_and_type(number, protozero::pbf_wire_type::varint);
}

/// The fields that the library's API does not expose. Field numbers and defaults follow sentencepiece_model.proto.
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
  bool escapes_whitespace = true;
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
        file.escapes_whitespace = fields.get_uint64() != 0;
        break;
      default:
        fields.skip();
    }
  }
}

/// The result has no pieces if `model` is not a valid sentencepiece model.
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
  const auto is_valid = [](const SentencePiece& piece) {
    return !piece.text.empty() && piece.text.size() <= kMaxPieceBytes && is_utf8(piece.text) &&
           std::isfinite(piece.score) && piece.kind >= Kind::kNormal && piece.kind <= Kind::kByte;
  };
  return std::ranges::all_of(file.pieces, is_valid) ? file : ModelFile();
}

/// tokenizer_config.json may rename a reserved piece.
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

/// Sentencepiece merges the adjacent pair whose result has the highest score, leftmost first. Llama's runs of spaces
/// all have the same score; preferring the longest left half makes them grow from the left too.
TokenizerJson merges_of(const Pieces& pieces) {
  std::unordered_set<std::string_view> mergeable;
  for (const SentencePiece& piece : pieces) {
    if (piece.kind == Kind::kNormal) mergeable.insert(piece.text);
  }
  std::vector<std::tuple<float, std::size_t, std::string_view>> ranked;
  for (const SentencePiece& piece : pieces) {
    const std::string_view text = piece.text;
    for (std::size_t split_at = 1; piece.kind == Kind::kNormal && split_at < text.size(); ++split_at) {
      if (mergeable.contains(text.substr(0, split_at)) && mergeable.contains(text.substr(split_at))) {
        ranked.emplace_back(piece.score, split_at, text);
      }
    }
  }
  std::ranges::sort(ranked, std::greater<>());
  TokenizerJson merges = TokenizerJson::array();
  for (const auto& [score, split_at, text] : ranked) {
    merges.push_back(TokenizerJson::array({text.substr(0, split_at), text.substr(split_at)}));
  }
  return merges;
}

/// Matches the user-defined pieces, which sentencepiece never splits or joins. Empty if there are none.
std::string user_defined_pattern(const Pieces& pieces) {
  std::vector<std::string_view> texts;
  for (const SentencePiece& piece : pieces) {
    if (piece.kind == Kind::kUserDefined) texts.emplace_back(piece.text);
  }
  // In descending order, a piece precedes its own prefixes.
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

TokenizerJson model_json(const ModelFile& file, int unknown, bool has_user_defined) {
  TokenizerJson model{{"byte_fallback", file.byte_fallback}};
  TokenizerJson& vocabulary = model["vocab"];
  if (file.type == ModelFile::kUnigram) {
    for (const SentencePiece& piece : file.pieces)
      vocabulary.push_back(TokenizerJson::array({piece.text, piece.score}));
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

TokenizerJson replacement(const char* kind, std::string_view pattern, std::string_view content) {
  return {{"type", "Replace"}, {"pattern", {{kind, pattern}}}, {"content", content}};
}

/// With `legacy`, the text after each added token gets its own prefix space.
TokenizerJson normalizer_json(const ModelFile& file, bool legacy) {
  TokenizerJson steps = TokenizerJson::array();
  if (!file.character_map.empty()) {
    steps.push_back({{"type", "Precompiled"}, {"precompiled_charsmap", to_base64(file.character_map)}});
  }
  if (file.removes_extra_spaces) {
    steps.push_back(replacement("Regex", " {2,}", " "));
    // Otherwise a leading space is kept, in place of the one that Metaspace would add.
    steps.push_back(replacement("Regex", legacy || !file.adds_prefix ? R"(\A | \z)" : R"( \z)", ""));
  }
  if (file.adds_prefix && legacy) steps.push_back({{"type", "Prepend"}, {"prepend", kMetaspace}});
  steps.push_back(replacement("String", " ", kMetaspace));
  return {{"type", "Sequence"}, {"normalizers", steps}};
}

TokenizerJson pre_tokenizer_json(bool adds_prefix, const std::string& user_defined) {
  TokenizerJson steps = TokenizerJson::array();
  if (adds_prefix) {
    steps.push_back(
        {{"type", "Metaspace"}, {"replacement", kMetaspace}, {"prepend_scheme", "first"}, {"split", false}});
  }
  if (!user_defined.empty()) {
    steps.push_back(
        {{"type", "Split"}, {"pattern", {{"Regex", user_defined}}}, {"behavior", "Isolated"}, {"invert", false}});
  }
  return steps.empty() ? TokenizerJson() : TokenizerJson{{"type", "Sequence"}, {"pretokenizers", steps}};
}

TokenizerJson decoder_json(const ModelFile& file) {
  TokenizerJson steps = TokenizerJson::array();
  steps.push_back(replacement("String", kMetaspace, " "));
  if (file.byte_fallback) steps.push_back({{"type", "ByteFallback"}});
  steps.push_back({{"type", "Fuse"}});
  if (file.adds_prefix) steps.push_back({{"type", "Strip"}, {"content", " "}, {"start", 1}, {"stop", 0}});
  return {{"type", "Sequence"}, {"decoders", steps}};
}

TokenizerJson control_tokens_json(const Pieces& pieces) {
  TokenizerJson tokens = TokenizerJson::array();
  for (Token id = 0; id < std::ssize(pieces); ++id) {
    if (pieces[id].kind == Kind::kControl || pieces[id].kind == Kind::kUnknown) {
      tokens.push_back(added_token_json({.content = pieces[id].text, .id = id, .special = true}));
    }
  }
  return tokens;
}

void check_supported(const ModelFile& file) {
  if (file.type != ModelFile::kUnigram && file.type != ModelFile::kBpe) {
    throw_unsupported("sentencepiece model type", "word or char");
  }
  if (file.space_is_suffix) throw_unsupported("sentencepiece option", "treat_whitespace_as_suffix");
  if (!file.escapes_whitespace) throw_unsupported("sentencepiece option", "escape_whitespaces=false");
}

void complete_config(const sentencepiece::SentencePieceProcessor& processor, const Pieces& pieces, Json& config) {
  for (const auto& [name, id] : {std::pair("bos_token", processor.bos_id()), std::pair("eos_token", processor.eos_id()),
                                 std::pair("unk_token", processor.unk_id())}) {
    // Early Llama conversions set each of these tokens to "".
    if (id >= 0 && config.value(name, Json("")) == Json("")) config[name] = pieces.at(id).text;
  }
  config.emplace("add_bos_token", true);
  // A normalized token would only match together with the prefix space that the normalizer adds.
  if (const auto listed = config.find("added_tokens_decoder"); listed != config.end()) {
    for (Json& token : *listed) token["normalized"] = false;
  }
}

}  // namespace

TokenizerJson convert_sentencepiece(std::string_view model, Json& config) {
  ModelFile file = read_model_file(model);
  sentencepiece::SentencePieceProcessor processor;
  if (file.pieces.empty() || !processor.LoadFromSerializedProto(model).ok() ||
      processor.GetPieceSize() != std::ssize(file.pieces)) {
    throw TokenizerError(
        "This is not a valid sentencepiece model. Download it again. Llama 3's tokenizer.model has another format, so "
        "for that model use the folder that has tokenizer.json.");
  }
  check_supported(file);
  rename_pieces(config, file.pieces);
  complete_config(processor, file.pieces, config);

  const bool legacy = config.value("legacy", Json()) != false;
  file.adds_prefix = file.adds_prefix && config.value("add_prefix_space", Json()) != false;
  const std::string user_defined = user_defined_pattern(file.pieces);
  TokenizerJson json{{"version", "1.0"},
                     {"added_tokens", control_tokens_json(file.pieces)},
                     {"normalizer", normalizer_json(file, legacy)},
                     {"pre_tokenizer", pre_tokenizer_json(file.adds_prefix && !legacy, user_defined)},
                     {"decoder", decoder_json(file)}};
  json["model"] = model_json(file, processor.unk_id(), !user_defined.empty());
  return json;
}

}  // namespace trainyard::text
