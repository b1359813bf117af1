#include "ui/verdict/row_detail.h"

#include <QAction>

#include "modalities/speech/clips/clips.h"
#include "ui/support/audio_player.h"
#include "ui/support/background.h"
#include "ui/support/format.h"
#include "ui/support/window_text.h"
#include "ui/theme/icons.h"
#include "ui/verdict/result_model.h"
#include "ui/verdict/row_image.h"
#include "ui/widgets/parts.h"
#include "ui/widgets/text_pane.h"
#include "verdict/report_parts.h"
#include "verdict/words.h"

namespace trainyard {
namespace {

QString scoresText(const RowOutput& output) {
  QStringList parts;
  if (output.is_cut) parts += QObject::tr("Cut off");
  for (const auto& [name, score] : output.scores) {
    // The error rates' full titles do not fit on one line.
    const QString title = name == "wer" || name == "cer" ? fromView(name).toUpper() : fromView(score_title(name));
    parts += title + " " + fromView(format_score(name, score));
  }
  if (output.prediction && output.tokens > 0)
    parts += QObject::tr("Loss %1").arg(lossText(output.loss / static_cast<double>(output.tokens)));
  return joinWithDots(parts);
}

/// The reward of a chosen, rejected or rated reply.
QString replyText(const RowOutput& output, bool isRejected) {
  for (const char* name : {"reward", isRejected ? "reward_rejected" : "reward_chosen"}) {
    if (!output.scores.contains(name)) continue;
    return QObject::tr("Reward %1").arg(fromView(format_difference(name, output.scores.at(name))));
  }
  return {};
}

/// The output without the figures that belong to the row's own replies.
RowOutput answerAlone(RowOutput output, const EvaluationInfo& info) {
  if (info.shape == RowShape::kReferences) return output;
  std::erase_if(output.scores, [&](const auto& score) { return std::ranges::count(info.scorers, score.first) == 0; });
  output.tokens = 0;
  return output;
}

QString originText(const RowResult& result) {
  const QString file = fileName(fromView(result.file));
  return joinWithDots({result.line > 0 ? QObject::tr("%1, line %2").arg(file, QString::number(result.line)) : file,
                       result.is_trained_on ? QObject::tr("also in the training data") : QString()});
}

}  // namespace

RowDetailView::RowDetailView(QAction* tryRow)
    : play_(command(this, "playRow", tr("Play"), icon("play"))),
      playButton_(button(play_, "quiet")),
      origin_(new ElidedLabel("caption")),
      problem_(paragraph({}, "error")),
      image_(new RowImage),
      prompt_(new TextPane("rowPrompt")),
      reference_(new TextPane("rowReference")),
      rejected_(new TextPane("rowRejected")),
      baseline_(new TextPane("rowBaseline")),
      answer_(new TextPane("rowAnswer", true)) {
  origin_->setObjectName("rowOrigin");
  problem_->setObjectName("rowProblem");
  auto* heading = row({origin_, playButton_, button(tryRow, "quiet")});
  heading->setStretch(0, 1);
  auto* texts = row({image_, column({row({prompt_, reference_, rejected_}), row({baseline_, answer_})})});
  texts->setStretch(1, 1);
  texts->setAlignment(image_, Qt::AlignTop);
  auto* layout = column({heading, problem_, texts}, {kGap, 0, kGap, kGap}, 4);
  layout->setStretch(2, 1);
  setLayout(column({frame("rule"), layout}, {}, 4));
  connect(play_, &QAction::triggered, this, &RowDetailView::play);
}

void RowDetailView::setEvaluation(const EvaluationInfo& info, Recipe recipe) {
  if (!info.data.empty()) {
    recipe.data.validation = {info.data};
    recipe.data.validation_fraction = 0;
  }
  info_ = info;
  sources_ = recipe.data.validation.empty() ? recipe.data.train : recipe.data.validation;
  encoding_ = recipe.data.encoding;
  image_->setData(recipe);
  image_->setVisible(info.kind == AnswerKind::kClass);
  playButton_->setVisible(info.kind == AnswerKind::kTranscript);
}

void RowDetailView::showRow(const RowResult& result) {
  result_ = result;
  origin_->setText(originText(result));
  origin_->setToolTip(plainToolTip(fromView(result.file)));
  problem_->hide();
  prompt_->showText(promptTitle(info_), fromView(result.prompt));
  const bool hasPreferences = info_.shape != RowShape::kReferences;
  reference_->showText(referenceTitle(info_), fromView(result.reference),
                       hasPreferences ? replyText(result.output, false) : QString());
  reference_->setHidden(hasPreferences ? result.output.tokens == 0 : result.reference.empty());
  rejected_->showText(fromView(reply_titles(info_.shape).rejected), fromView(result.rejected),
                      replyText(result.output, true));
  rejected_->setHidden(result.output.rejected_tokens == 0);
  const auto showAnswer = [&](TextPane* pane, const QString& title, const std::optional<RowOutput>& output) {
    if (output) pane->showText(title, answerText(*output), scoresText(answerAlone(*output, info_)));
    pane->setVisible(output && (output->prediction || !hasPreferences));
  };
  showAnswer(baseline_, baselineName(info_), result.baseline);
  showAnswer(answer_, modelName(info_), result.output);
  if (info_.kind == AnswerKind::kClass) image_->showRow(result);
}

void RowDetailView::play() {
  problem_->hide();
  const auto failed = [this](const UiError& error) {
    setTruncatedText(problem_, tr("Could not play the clip. %1").arg(windowText(error.text())), 2, 240);
    problem_->show();
  };
  if (!result_.media.empty()) {
    playAudio(this, fromView(result_.media), failed);
    return;
  }
  const auto isWanted = [result = result_](const Clip& clip) {
    return clip.key == result.prompt && clip.origin().file == result.file && clip.line == result.line;
  };
  playClip(this, sources_, encoding_, isWanted, failed);
}

}  // namespace trainyard
