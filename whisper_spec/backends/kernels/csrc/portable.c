/* Plain C for any processor. */
#define TABLE portable_kernels
#define NAME "portable"

#include "portable.h"

#include "body.h"
