#include "run/run_writer.h"
