#pragma once

#include <cstdint>

// The enums that many headers need, so that they can avoid recipe.h: editing that header rebuilds all that include it.

namespace trainyard {

/// Defined in recipe.h.
struct Recipe;

enum class Task : std::uint8_t { kSft, kPretrain, kImage, kSpeech, kDpo, kOrpo, kSimpo, kKto, kDistill, kGrpo };
enum class Precision : std::uint8_t { kAuto, kFp32, kBf16, kFp16 };

/// What a task's rows hold.
enum class RowKind : std::uint8_t {
  kMedia,         ///< An image or a clip, with its label or transcript.
  kDocuments,     ///< Plain text.
  kReplies,       ///< A chat, whose replies are learned.
  kPairs,         ///< A prompt, a chosen reply and a rejected one.
  kRatedReplies,  ///< A prompt, a reply, and whether it is a good one.
  kPrompts,       ///< A prompt, and perhaps a reference answer for the rewards.
};

constexpr RowKind row_kind(Task task) {
  using enum Task;
  if (task == kImage || task == kSpeech) return RowKind::kMedia;
  if (task == kPretrain) return RowKind::kDocuments;
  if (task == kSft || task == kDistill) return RowKind::kReplies;
  if (task == kKto) return RowKind::kRatedReplies;
  return task == kGrpo ? RowKind::kPrompts : RowKind::kPairs;
}

/// Whether a row is a conversation, which goes through the chat template.
constexpr bool has_chat_rows(Task task) { return row_kind(task) >= RowKind::kReplies; }
constexpr bool is_preference(Task task) {
  return row_kind(task) == RowKind::kPairs || row_kind(task) == RowKind::kRatedReplies;
}
/// Whether the loss is the cross-entropy with the data's labels. The other tasks have an `objective` section.
constexpr bool is_supervised(Task task) { return task <= Task::kSpeech; }

}  // namespace trainyard
