#pragma once

#include <QWidget>
#include <functional>
#include <optional>

class QBoxLayout;
class QLabel;

namespace trainyard {

class RecipeDraft;
struct Setting;

/// A row of the settings table as a label, the editor that suits its type, and its error. The editor's object
/// name is the setting's key.
class SettingField : public QWidget {
  Q_OBJECT
 public:
  SettingField(const Setting& setting, RecipeDraft* draft);

  /// An unwanted field is hidden. A wanted field is shown if its setting applies.
  void setWanted(bool wanted);
  /// Also shows a wanted field that is set but does not apply, and says that it has no effect.
  void showWithoutEffect() { showsWithoutEffect_ = true; }
  void setTitle(const QString& title);
  /// Adds a widget after the editor.
  void append(QWidget* widget);

  /// Returns the field that `widget` is a part of, or null.
  static SettingField* around(QWidget* widget);

  [[nodiscard]] QWidget* editor() const { return editor_; }
  [[nodiscard]] QString help() const;

 private:
  QWidget* makeEditor();
  QWidget* makeCheckBox();
  QWidget* makeChoice(const std::vector<std::string>& choices);
  QWidget* makeLine();
  QWidget* makeLines();
  QWidget* makeBrowseButton();
  void browse();
  void edit(const std::function<void()>& change);
  void refresh();

  const Setting& setting_;
  QString key_;
  RecipeDraft* draft_;
  std::function<void()> showValue_;  ///< Empty if the editor follows the draft by itself.
  QWidget* editor_;
  QBoxLayout* editing_;
  QLabel* note_;
  /// Set while a value is copied between the editor and the draft, to prevent a feedback loop.
  bool syncing_ = false;
  bool isWanted_ = true;
  bool showsWithoutEffect_ = false;
  std::optional<QString> shown_;  ///< The value that the editor shows. Empty while its text is invalid.
};

}  // namespace trainyard
