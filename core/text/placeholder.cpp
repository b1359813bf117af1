#include "text/text_format.h"
