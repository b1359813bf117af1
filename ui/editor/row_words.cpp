#include "ui/editor/row_words.h"

#include <QObject>

#include "ui/support/format.h"

namespace trainyard {
namespace {

QString purposeOf(Task task) {
  switch (task) {
    case Task::kPretrain:
      return QObject::tr("learn all of the text");
    case Task::kDpo:
      return QObject::tr("prefer the chosen replies");
    case Task::kOrpo:
      return QObject::tr("learn and prefer the chosen");
    case Task::kSimpo:
      return QObject::tr("prefer, with no reference");
    case Task::kKto:
      return QObject::tr("learn from good and bad");
    case Task::kDistill:
      return QObject::tr("learn from a teacher");
    case Task::kGrpo:
      return QObject::tr("learn from rewards");
    default:
      return QObject::tr("learn the replies");
  }
}

}  // namespace

QString formatText(TableFormat format, Task task) {
  switch (format) {
    case TableFormat::kChats:
      return task == Task::kGrpo ? QObject::tr("Recognised as chats. The last reply is the reference.")
                                 : QObject::tr("Recognised as chats. The replies are learned.");
    case TableFormat::kPlainText:
      return QObject::tr("Recognised as plain text. All of it is learned.");
    case TableFormat::kPairs:
      return QObject::tr("Recognised as chosen and rejected replies.");
    case TableFormat::kRatedReplies:
      return QObject::tr("Recognised as replies rated good or bad.");
    case TableFormat::kPrompts:
      return QObject::tr("Recognised as prompts without replies.");
    default:
      return QObject::tr("Recognised as token ids.");
  }
}

QString taskText(Task task) { return fromView(traits_of(task).title) + ": " + purposeOf(task); }

}  // namespace trainyard
