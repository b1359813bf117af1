#pragma once

#include <QWidget>
#include <functional>
#include <optional>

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

  /// Shows the value, or hides the field whether or not its setting applies.
  void setWanted(bool wanted);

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
  std::function<void()> showValue_;
  QWidget* editor_;
  QLabel* note_;
  /// While set, the editor and the draft are exchanging a value, and neither answers the other.
  bool exchanging_ = false;
  bool isWanted_ = true;
  std::optional<QString> shown_;  ///< The value that the editor stands for. Empty while its text is refused.
};

}  // namespace trainyard
