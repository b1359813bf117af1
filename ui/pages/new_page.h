#pragma once

#include <QPointer>
#include <QWidget>
#include <functional>

#include "ui/models/recipe_draft.h"

class QLabel;

namespace trainyard {

class Banner;
class PlanCard;
class Sidebar;
class TextView;

/// Chooses a recipe, edits a copy of it, and starts that copy. Only Save as writes a recipe of the user's.
class NewPage : public QWidget {
  Q_OBJECT
 public:
  NewPage();

  void open(const QString& file);
  /// Lists the shipped recipes, and opens the first unless another has been asked for.
  void loadShipped();

  [[nodiscard]] bool hasUnsavedEdits() const { return draft_.isModified(); }
  /// Calls `proceed` once the edits, if there are any, are saved or given up.
  void afterSettlingEdits(const std::function<void()>& proceed);

 signals:
  void started(const QString& run);
  /// Emitted by the owner when the window closes.
  void abandoned();

 private:
  using Done = std::function<void(const QString& output)>;

  QWidget* makeHeader();
  QWidget* makeEditor();
  void connectCommands();
  void load(const QString& file);
  void saveAs(const std::function<void()>& then);
  void check();
  void start();
  void invoke(const QString& verb, const QString& flag, const QString& activity, const Done& done);
  void follow(Invocation* invocation, const Done& done);
  void proposeFreeOutput();
  void setBusy(const QString& activity);
  void refuse(const Refusal& refusal);
  void refresh();

  RecipeDraft draft_;
  QString file_;
  QString title_;
  QString wantedFile_;
  /// What numbered names are proposed after, so that they do not pile up as run-2-2.
  std::filesystem::path wantedOutput_;
  std::filesystem::path proposedOutput_;
  QString activity_;  ///< Empty unless a check or a start is under way.
  int plannedRevision_ = -1;
  QPointer<Invocation> invocation_;

  QAction* open_;
  QAction* saveAs_;
  QAction* check_;
  QAction* start_;
  QAction* cancel_;
  Sidebar* recipes_;
  QLabel* name_;
  QLabel* about_;
  Banner* banner_;
  PlanCard* plan_;
  TextView* yaml_;
};

}  // namespace trainyard
