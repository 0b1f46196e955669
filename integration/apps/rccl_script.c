/* On the real RCCL. */
#include "../nullgpu/libraries/rccl_script.h"
