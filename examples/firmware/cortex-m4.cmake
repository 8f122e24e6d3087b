# Clang and lld for a Cortex-M4F, with Debian's picolibc and the Arm libgcc that comes with it.
set(CMAKE_SYSTEM_NAME Generic)
set(CMAKE_SYSTEM_PROCESSOR arm)
set(CMAKE_TRY_COMPILE_TARGET_TYPE STATIC_LIBRARY)

set(LLVM_VERSION 22 CACHE STRING "The suffix of clang and llvm-ar")
set(PICOLIBC /usr/lib/picolibc/arm-none-eabi CACHE PATH "Holds picolibc's include and lib")
list(APPEND CMAKE_TRY_COMPILE_PLATFORM_VARIABLES LLVM_VERSION PICOLIBC)
set(multilib thumb/v7e-m+fp/hard)
file(GLOB candidates /usr/lib/gcc/arm-none-eabi/*/${multilib}/libgcc.a)
list(POP_BACK candidates libgcc)

set(CMAKE_C_COMPILER clang-${LLVM_VERSION})
set(CMAKE_CXX_COMPILER clang++-${LLVM_VERSION})
find_program(CMAKE_AR llvm-ar-${LLVM_VERSION} REQUIRED)
find_program(CMAKE_RANLIB llvm-ranlib-${LLVM_VERSION} REQUIRED)

set(CMAKE_EXE_LINKER_FLAGS_INIT "-fuse-ld=lld -nostdlib -L${PICOLIBC}/lib/${multilib}")
foreach(language C CXX)
  set(CMAKE_${language}_COMPILER_TARGET thumbv7em-none-eabihf)
  set(CMAKE_${language}_FLAGS_INIT "-mcpu=cortex-m4 -fshort-enums")
  set(CMAKE_${language}_STANDARD_INCLUDE_DIRECTORIES ${PICOLIBC}/include)
  set(CMAKE_${language}_STANDARD_LIBRARIES "-lc -lm -lsemihost ${libgcc}")
endforeach()
