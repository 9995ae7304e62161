# Flags for all of our own code. None names a processor: login and compute nodes differ, so the
# kernels choose their instructions at run time.
set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_EXTENSIONS OFF)
set(CMAKE_CXX_SCAN_FOR_MODULES OFF)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
set(CMAKE_VISIBILITY_INLINES_HIDDEN ON)
set(CMAKE_RUNTIME_OUTPUT_DIRECTORY "${PROJECT_BINARY_DIR}/bin")
set(CMAKE_LIBRARY_OUTPUT_DIRECTORY "${PROJECT_BINARY_DIR}/lib")

set(flags -Wall -Wextra -Wpedantic -Wshadow -Wconversion -Wno-sign-conversion
          -fno-semantic-interposition -fno-math-errno -fopenmp-simd)
if(RESIDUA_WARNINGS_AS_ERRORS)
  list(APPEND flags -Werror)
endif()
add_compile_options("$<$<COMPILE_LANGUAGE:CXX>:${flags}>")

if(RESIDUA_SANITIZE)
  add_compile_options(-fsanitize=address,undefined -fno-sanitize-recover=all
                      -fno-omit-frame-pointer)
  # In AVX-512 code, GCC copies and clears a struct with stores that need 64-byte alignment, although
  # AddressSanitizer's fake stack gives it only 32. Narrower stores avoid that crash.
  include(CheckCXXCompilerFlag)
  check_cxx_compiler_flag(-mmove-max=256 RESIDUA_HAS_MOVE_MAX)
  if(RESIDUA_HAS_MOVE_MAX)
    add_compile_options("$<$<COMPILE_LANGUAGE:CXX>:-mmove-max=256;-mstore-max=256>")
  endif()
  add_compile_definitions(_GLIBCXX_ASSERTIONS)
  add_link_options(-fsanitize=address,undefined)
elseif(NOT CMAKE_BUILD_TYPE)
  # A parent project that chose no build type would otherwise get unoptimised kernels.
  add_compile_options(-O2)
endif()

# RPATH rather than RUNPATH: it also serves our libraries' libraries, and an older libstdc++ that a
# cluster module has put on LD_LIBRARY_PATH cannot displace it.
add_link_options(LINKER:--disable-new-dtags LINKER:--as-needed)
