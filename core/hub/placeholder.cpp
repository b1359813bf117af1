#include "hub/safetensors.h"
