#pragma once

#include "arguments.h"

// Results go to standard output and progress to standard error. Failures are thrown.

namespace trainyard::cli {

void train(const Arguments& arguments);
void resume(const Arguments& arguments);
void verify(const Arguments& arguments);

void check(const Arguments& arguments);
void preview(const Arguments& arguments);
void download(const Arguments& arguments);
void list_settings(const Arguments& arguments);

void show_status(const Arguments& arguments);
void list_runs(const Arguments& arguments);
void show_checkpoints(const Arguments& arguments);

}  // namespace trainyard::cli
