#include "plan/job.h"
