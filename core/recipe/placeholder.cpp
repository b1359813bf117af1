#include "recipe/yaml.h"
