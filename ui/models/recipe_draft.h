#pragma once

#include <QMap>
#include <QObject>
#include <QStringList>
#include <functional>

#include "recipe/recipe.h"
#include "ui/models/invocation.h"

namespace trainyard {

/// A recipe being edited. Text that a setting refuses leaves the recipe as it was and becomes that setting's error.
class RecipeDraft : public QObject {
  Q_OBJECT
 public:
  using QObject::QObject;

  /// Paths that are typed are relative to `base`.
  void reset(Recipe recipe, std::filesystem::path base);

  void edit(const QString& key, const QString& text);
  void editItems(const QString& key, const QStringList& items);
  /// A change that the user did not make, and would not miss.
  void proposeOutput(const std::filesystem::path& output);
  /// Shows the program's refusal at its setting until the next edit. False if it names none.
  bool blame(const Refusal& refusal);

  [[nodiscard]] const Recipe& recipe() const { return recipe_; }
  [[nodiscard]] QString text(const QString& key) const;
  [[nodiscard]] QStringList items(const QString& key) const;
  [[nodiscard]] QString error(const QString& key) const;
  /// Whether the setting's field holds text that is not in the recipe.
  [[nodiscard]] bool isRefused(const QString& key) const { return refused_.contains(key); }
  /// Why the recipe cannot be used as the form shows it; empty if it can.
  [[nodiscard]] QString obstacle() const;

  /// Counts edits, to tell whether there was one while something else went on.
  [[nodiscard]] int revision() const { return revision_; }
  [[nodiscard]] bool isModified() const { return revision_ != keptRevision_; }
  /// The recipe as it was at `revision` is now in a file or a run.
  void markKept(int revision);

 signals:
  void changed();
  void blamed(const QString& key);

 private:
  void apply(const QString& key, const std::function<void(Recipe&)>& change);
  void validate();

  Recipe recipe_;
  std::filesystem::path base_;
  QMap<QString, QString> refused_;
  Refusal invalid_;
  Refusal blamed_;
  int revision_ = 0;
  int keptRevision_ = 0;
};

}  // namespace trainyard
