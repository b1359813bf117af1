#include "data/step_stream.h"
