#pragma once

#include <QWidget>

#include "recipe/recipe.h"
#include "verdict/evaluation.h"

class QLabel;

namespace trainyard {

class RowImage;
class TextPane;

/// One scored row in full: its prompt, image or clip, its reference, and both answers with their scores.
class RowDetailView : public QWidget {
  Q_OBJECT
 public:
  /// `tryRow` gets a button.
  explicit RowDetailView(QAction* tryRow);

  /// `recipe` is the run's, which says where the clips and images are.
  void setEvaluation(const EvaluationInfo& info, Recipe recipe);
  void showRow(const RowResult& result);

 private:
  void play();

  EvaluationInfo info_;
  RowResult result_;
  std::vector<std::filesystem::path> sources_;
  std::string encoding_;
  QAction* play_;
  QWidget* playButton_;
  QLabel* origin_;
  QLabel* problem_;
  RowImage* image_;
  TextPane* prompt_;
  TextPane* reference_;
  TextPane* rejected_;
  TextPane* baseline_;
  TextPane* answer_;
};

}  // namespace trainyard
