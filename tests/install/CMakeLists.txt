cmake_minimum_required(VERSION 3.19)
project(user CXX Fortran)

foreach(other 999 0...0.1 "0...<${VERSION}")
  # A search that fails forgets the folder, which the next one takes from the environment again.
  find_package(pmpiaccel ${other} QUIET)
  if(pmpiaccel_FOUND)
    message(FATAL_ERROR "${pmpiaccel_VERSION} passed for ${other}")
  endif()
endforeach()
find_package(pmpiaccel 0.1 REQUIRED)
find_package(pmpiaccel ${VERSION} EXACT REQUIRED)

set(MPI_CXX_SKIP_MPICXX TRUE)
find_package(MPI REQUIRED)

# The MPI is named first, which is the order that would go wrong.
add_executable(demo ../../docs/examples/demo.cpp)
target_link_libraries(demo MPI::MPI_CXX pmpiaccel::pmpiaccel ${CUDART})
add_executable(sum sum.f90)
target_link_libraries(sum MPI::MPI_Fortran pmpiaccel::pmpiaccel ${CUDART})
