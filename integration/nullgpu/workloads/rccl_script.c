/* On the stand-in for RCCL. */
#include "../libraries/rccl_script.h"
