// The kernels for any processor: SSE2 on x86-64, and NEON on ARM.
#include "python.hpp"

#define NGM_TARGET baseline
#define NGM_VECTOR_BYTES 16
#include "kernels/all.hpp"

#include "bindings.hpp"
