# GCC for a Cortex-M4F, with Debian's picolibc.
set(CMAKE_SYSTEM_NAME Generic)
set(CMAKE_SYSTEM_PROCESSOR arm)
set(CMAKE_TRY_COMPILE_TARGET_TYPE STATIC_LIBRARY)

set(CMAKE_C_COMPILER arm-none-eabi-gcc)
set(CMAKE_CXX_COMPILER arm-none-eabi-g++)
find_program(CMAKE_AR arm-none-eabi-gcc-ar REQUIRED)
find_program(CMAKE_RANLIB arm-none-eabi-gcc-ranlib REQUIRED)

set(CMAKE_EXE_LINKER_FLAGS_INIT "-nostartfiles --oslib=semihost")
foreach(language C CXX)
  set(CMAKE_${language}_FLAGS_INIT "-mcpu=cortex-m4 -mfloat-abi=hard --specs=picolibc.specs")
endforeach()
