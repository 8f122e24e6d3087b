/* Without a C library, clang's own stdint.h would choose other fast types than GCC's does. */
#if __STDC_HOSTED__
#include_next <stdint.h>
#else
#include <stdint-gcc.h>
#endif
