#include "text/tokenizer/tokenizer.h"

#include <algorithm>

#include "base/error.h"
#include "text/token_escaping.h"
#include "text/unicode.h"

namespace trainyard::text {
namespace {

/// Ignores any white space that the added token strips.
bool is_supervised_token(const Piece& token) {
  const std::size_t blank = token.text.size() - trim_left(token.text).size();
  return blank == token.text.size() ? token.supervised() : token.supervised({.begin = blank, .end = blank + 1});
}

}  // namespace

Tokenizer::Tokenizer(const TokenizerJson& json)
    : model_(Model::read(json.at("model"))),
      normalizer_(member(json, "normalizer")),
      pre_tokenizer_(member(json, "pre_tokenizer"), model_->never_merges_across_words()),
      decoder_(member(json, "decoder")),
      size_(std::ssize(model_->vocab())) {
  read_added_tokens(member(json, "added_tokens"));
  add_post_processor(member(json, "post_processor"));
}

void Tokenizer::add_post_processor(const TokenizerJson& post_processor) {
  for_each_component(post_processor, "processors",
                     [&](const std::string& type, const TokenizerJson& step) { read_post_processor(type, step); });
}

/// As in the tokenizers library, a token outside the vocabulary takes the next free id whatever the file says, and a
/// later entry for the same text replaces an earlier one.
void Tokenizer::read_added_tokens(const TokenizerJson& list) {
  for (const TokenizerJson& entry : list) {
    const auto content = entry.at("content").get<std::string>();
    if (content.empty()) continue;
    const std::optional<Token> known = find(content);
    added_[content] = {.content = content,
                       .id = known ? *known : static_cast<Token>(size_++),
                       .single_word = flag(entry, "single_word"),
                       .lstrip = flag(entry, "lstrip"),
                       .rstrip = flag(entry, "rstrip"),
                       .normalized = flag(entry, "normalized", !flag(entry, "special")),
                       .special = flag(entry, "special")};
  }
  for (const auto& entry : added_) {
    AddedToken token = entry.second;
    if (token.normalized) token.content = normalizer_.apply(token.content);
    added_by_id_[token.id] = token.content;
    AddedTokenFinder& finder = token.normalized ? normalized_finder_ : raw_finder_;
    finder.add(std::move(token));
  }
}

void Tokenizer::read_post_processor(const std::string& type, const TokenizerJson& processor) {
  if (type == "ByteLevel") return;  // It changes offsets only.
  std::vector<Token> before;
  std::vector<Token> after;
  if (type == "TemplateProcessing") {
    std::vector<Token>* side = &before;
    for (const TokenizerJson& item : processor.at("single")) {
      if (item.contains("Sequence")) {
        side = &after;
        continue;
      }
      const auto name = item.at("SpecialToken").at("id").get<std::string>();
      for (const TokenizerJson& id : processor.at("special_tokens").at(name).at("ids"))
        side->push_back(id.get<Token>());
    }
  } else if (type == "RobertaProcessing" || type == "BertProcessing") {
    before.push_back(processor.at("cls").at(1).get<Token>());
    after.push_back(processor.at("sep").at(1).get<Token>());
  } else {
    throw_unsupported("post-processor", type);
  }
  prefix_.insert(prefix_.begin(), before.begin(), before.end());
  suffix_.insert(suffix_.end(), after.begin(), after.end());
  const auto unknown = [&](Token id) { return id < 0 || id >= size_; };
  if (std::ranges::any_of(before, unknown) || std::ranges::any_of(after, unknown)) {
    throw TokenizerError("The post-processor adds a token that is not in the vocabulary.");
  }
}

std::optional<Token> Tokenizer::find(std::string_view token_text) const {
  const auto added = added_.find(token_text);
  return added == added_.end() ? model_->find(token_text) : added->second.id;
}

TokenizerJson Tokenizer::added_tokens_json() const {
  std::map<Token, const AddedToken*> by_id;
  for (const auto& [content, token] : added_) by_id[token.id] = &token;
  TokenizerJson list = TokenizerJson::array();
  for (const auto& [id, token] : by_id) list.push_back(added_token_json(*token));
  return list;
}

std::optional<Span> Tokenizer::find_added_token(std::string_view text) const {
  std::optional<Span> first;
  for (const auto& [content, token] : added_) {
    const std::size_t begin = text.find(content);
    // Of two tokens at the same position, the longer one sorts later and wins.
    if (begin == std::string::npos || trim_left(content).empty() || (first && first->begin < begin)) continue;
    first = {.begin = begin, .end = begin + content.size()};
  }
  return first;
}

std::unique_ptr<Tokenizer::Workspace> Tokenizer::take_workspace() const {
  const std::scoped_lock lock(workspaces_mutex_);
  if (idle_workspaces_.empty()) return std::make_unique<Workspace>(Workspace{.cache = WordCache(size_)});
  std::unique_ptr<Workspace> workspace = std::move(idle_workspaces_.back());
  idle_workspaces_.pop_back();
  return workspace;
}

void Tokenizer::encode(std::string_view text, std::span<const Span> supervised, LabelledTokens& tokens,
                       bool is_escaped) const {
  if (!is_utf8(text)) throw InputError("The text is not valid UTF-8. Convert it to UTF-8.");
  std::string mask(supervised.empty() ? 0 : text.size(), Piece::kPlain);
  for (const Span span : supervised) mask.replace(span.begin, span.size(), span.size(), Piece::kSupervised);
  const Piece whole{.text = text, .mask = mask, .starts_text = true};

  std::unique_ptr<Workspace> workspace = take_workspace();
  workspace->is_escaped = is_escaped;
  for (const auto& [span, id] : raw_finder_.split(text)) {
    if (id) {
      tokens.append(*id, is_supervised_token(whole.slice(span)));
    } else {
      encode_normalized(normalizer_.apply(whole.slice(span), workspace->normalized), *workspace, tokens);
    }
  }
  const std::scoped_lock lock(workspaces_mutex_);
  idle_workspaces_.push_back(std::move(workspace));
}

void Tokenizer::encode_normalized(const Piece& piece, Workspace& workspace, LabelledTokens& tokens) const {
  for (const auto& [span, id] : normalized_finder_.split(piece.text)) {
    if (id) {
      tokens.append(*id, is_supervised_token(piece.slice(span)));
      continue;
    }
    encode_words(workspace.is_escaped ? unescape_tokens(piece.slice(span), workspace.unescaped) : piece.slice(span),
                 workspace, tokens);
  }
}

void Tokenizer::encode_words(Piece piece, Workspace& workspace, LabelledTokens& tokens) const {
  while (!piece.text.empty()) {
    const std::size_t cut =
        std::min(piece.mask.find(Piece::kSupervised, piece.mask.find(Piece::kPlain)), piece.text.size());
    pre_tokenizer_.split(piece.slice({.end = cut}), workspace.words);
    for (const Span word : workspace.words.spans) encode_word(workspace.words.piece.slice(word), workspace, tokens);
    piece = piece.slice({.begin = cut, .end = piece.text.size()});
    piece.continues = true;
  }
}

void Tokenizer::encode_word(const Piece& word, Workspace& workspace, LabelledTokens& tokens) const {
  WordCache::Slot& slot = workspace.cache.slot_of(word.text);
  const bool supervised = word.supervised();
  // The cache has no byte offsets, so a partly supervised word bypasses it.
  const bool has_one_label = !supervised || word.mask.find(Piece::kPlain) == std::string::npos;
  if (has_one_label && slot.matches(word.text)) {
    for (const Token id : slot.tokens()) tokens.append(id, supervised);
    return;
  }
  const std::size_t first = tokens.input_ids.size();
  if (pre_tokenizer_.defers_byte_level()) {
    workspace.byte_level_text.clear();
    append_byte_level(word, workspace.byte_level_text);
    model_->encode(workspace.byte_level_text.view(word), tokens);
  } else {
    model_->encode(word, tokens);
  }
  slot.store(word.text, std::span(tokens.input_ids).subspan(first));
}

std::string Tokenizer::decode(std::span<const Token> tokens) const {
  std::vector<std::string> token_texts;
  for (const Token id : tokens) {
    if (const auto added = added_by_id_.find(id); added != added_by_id_.end()) {
      token_texts.push_back(added->second);
    } else if (id >= 0 && id < std::ssize(model_->vocab())) {
      token_texts.push_back(model_->vocab()[id]);
    }
  }
  return decoder_.apply(std::move(token_texts));
}

}  // namespace trainyard::text
