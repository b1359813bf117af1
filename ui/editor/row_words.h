#pragma once

#include <QString>

#include "ui/recipes/column_roles.h"

// How the Setup tab describes a file's rows and the tasks that they can train.

namespace trainyard {

QString formatText(TableFormat format, Task task);
/// The task's name, and what it learns in a few words.
QString taskText(Task task);

}  // namespace trainyard
