#pragma once

#include <QMap>
#include <QObject>
#include <QStringList>
#include <functional>
#include <memory>
#include <optional>

#include "recipe/draft.h"
#include "ui/models/invocation.h"

namespace trainyard {

struct DeepSpeedConfig;

/// A recipe being edited, as YAML. An edit of one setting is an edit of that text, so a form and an editor share one
/// history. Text that a setting refuses leaves the YAML as it was and becomes that setting's error. No call waits for
/// a disk, so paths stay as they are written.
class RecipeDraft : public QObject {
  Q_OBJECT
 public:
  using QObject::QObject;

  /// Paths are relative to `base`. `output` stands in where the YAML names none.
  void reset(const QString& yaml, std::filesystem::path base, std::filesystem::path output);
  void reset(const Recipe& recipe, std::filesystem::path base);
  void setDefaultOutput(std::filesystem::path output);

  void edit(const QString& key, const QString& text);
  void editItems(const QString& key, const QStringList& items);
  /// Several keys and their texts, as one step of the history.
  void editAll(const QList<std::pair<QString, QString>>& changes);
  /// Edits in a row on one `line` are one step of the history.
  void editYaml(const QString& yaml, std::optional<int> line);
  void undo();
  void redo();
  [[nodiscard]] bool canUndo() const { return current_ > 0 || !refused_.isEmpty(); }
  [[nodiscard]] bool canRedo() const { return current_ + 1 < history_.size(); }

  /// A change that the user did not make, and would not miss. It stays out of the YAML, and holds while that names
  /// the same output. An empty one takes it back.
  void proposeOutput(const std::filesystem::path& output);
  /// Shows the program's refusal at its setting until the next edit, and returns that setting. Empty if it names none,
  /// which also takes an earlier refusal back.
  QString blame(const Refusal& refusal);

  [[nodiscard]] QString yaml() const { return history_.value(current_); }
  [[nodiscard]] const std::filesystem::path& base() const { return base_; }
  /// While the YAML cannot be read, as it last could be.
  [[nodiscard]] const Recipe& recipe() const { return recipe_; }
  /// Without the proposal.
  [[nodiscard]] const std::filesystem::path& wantedOutput() const { return draft_.recipe.output; }
  /// Where the YAML has a word that the setting refuses, that word.
  [[nodiscard]] QString text(const QString& key) const;
  [[nodiscard]] QStringList items(const QString& key) const;
  [[nodiscard]] QString error(const QString& key) const;
  /// Whether the setting's field holds text that is not in the recipe.
  [[nodiscard]] bool isRefused(const QString& key) const { return refused_.contains(key); }
  [[nodiscard]] bool hasRefusedText() const { return !refused_.isEmpty(); }
  /// Those of the YAML. The line is 0 for a setting that it leaves out.
  [[nodiscard]] std::vector<DraftProblem> problems() const;
  /// From 1, or 0 if the YAML leaves the setting out.
  [[nodiscard]] int lineOf(const QString& key) const;
  /// Why the recipe cannot be used as the form shows it; empty if it can.
  [[nodiscard]] QString obstacle() const;

 signals:
  void changed();

 private:
  void apply(const QString& key, const std::function<std::string(const std::string&)>& change);
  void record(const QString& yaml, const QString& subject);
  void read();
  void findBadWords();
  void validate();
  void loadConfig();
  void adoptConfig();
  void addProblem(const Refusal& refusal);

  QStringList history_;
  qsizetype current_ = 0;
  QString subject_;  ///< Of the last step, while the next edit may join it.

  std::filesystem::path base_;
  std::filesystem::path defaultOutput_;
  std::filesystem::path proposedOutput_;
  Draft draft_;
  Recipe recipe_;
  std::vector<DraftProblem> problems_;
  QMap<QString, QString> refused_;
  QMap<QString, QString> badWords_;
  Refusal blamed_;

  std::filesystem::path configFile_;
  std::shared_ptr<const DeepSpeedConfig> config_;  ///< Null while it is being read, or if it cannot be.
  QString configError_;
};

}  // namespace trainyard
