# PMPIACCEL_CUDA
# Finds nvcc and the CUDA Toolkit around it. Sets NVCC, CUDA_HOME, CUDA_MAJOR and CUDA_CFLAGS, and for
# the tests CUDART_LIBS and CUDA_DRIVER_LIBS.
AC_DEFUN([PMPIACCEL_CUDA], [
  AC_ARG_VAR([CUDA_HOME], [where the CUDA Toolkit is installed, unless --with-cuda says])
  AC_ARG_VAR([NVCC], [the CUDA compiler])
  AC_ARG_WITH([cuda], [AS_HELP_STRING([--with-cuda=DIR],
    [where the CUDA Toolkit is installed (default: CUDA_HOME, or around the nvcc on PATH)])])
  AS_CASE([$with_cuda],
    [no], [AC_MSG_ERROR([the library can't be built without CUDA])],
    ['' | yes], [cuda_path=${CUDA_HOME:+$CUDA_HOME/bin:}$PATH:/usr/local/cuda/bin],
    [with_cuda=$(realpath -ms "$with_cuda")
     # The last two are the HPC SDK's.
     cuda_path=$with_cuda/bin:$with_cuda/cuda/bin:$with_cuda/compilers/bin])
  AS_IF([test -z "$NVCC"], [AC_PATH_PROG([NVCC], [nvcc], [], [$cuda_path])])
  AS_IF([test -n "$NVCC"], [_PMPIACCEL_TOOLKIT], [
    PMPIACCEL_MISSING([nvcc${with_cuda:+ in $with_cuda}],
      [NVIDIA's package cuda-toolkit, conda-forge's cuda-nvcc-impl; or use --with-cuda])])
])

AC_DEFUN([_PMPIACCEL_TOOLKIT], [
  cuda_version=$($NVCC --version | sed -n 's/.*release \([[0-9.]]*\).*/\1/p')
  AC_SUBST([CUDA_MAJOR], [${cuda_version%.*}])
  AS_IF([test "${CUDA_MAJOR:-0}" -lt 12],
    [AC_MSG_ERROR([$NVCC is of CUDA ${cuda_version:-unknown}: use --with-cuda for CUDA 12 or later])])

  # Every packager lays the toolkit out differently, and nvcc knows how.
  cuda_profile=$($NVCC --dryrun -E -x cu /dev/null 2>&1 | tr -d '"')
  AS_IF([echo "$cuda_profile" | grep -q '^.. _HERE_='], [],
    [AC_MSG_ERROR([$NVCC doesn't work: $cuda_profile])])
  CUDA_HOME=$(realpath -s "$(echo "$cuda_profile" | sed -n 's/^.. _HERE_=//p')/..")
  cuda_includes=-I$CUDA_HOME/include
  for cuda_folder in $CUDA_HOME/include $(echo "$cuda_profile" | sed -n 's/^.. INCLUDES= *-I\([[^ ]]*\).*/\1/p'); do
    cuda_folder=$(realpath -ms "$cuda_folder")
    AX_APPEND_FLAG([-I$cuda_folder], [cuda_includes])
    AS_IF([test -d "$cuda_folder/cccl"], [AX_APPEND_FLAG([-I$cuda_folder/cccl], [cuda_includes])])
  done
  PMPIACCEL_TAKE_FLAGS([CUDA], [$cuda_includes])
  cuda_libdir=$(echo "$cuda_profile" | sed -n 's/^.. LIBRARIES=.*-L\([[^ ]]*\).*/\1/p')
  cuda_libdir=$(realpath -ms "${cuda_libdir:-$CUDA_HOME/lib64}")
  AC_SUBST([CUDART_LIBS], ["-L$cuda_libdir -Wl,--enable-new-dtags,-rpath,$cuda_libdir -lcudart"])
  # The stub stands for the driver at link time only.
  AC_SUBST([CUDA_DRIVER_LIBS], ["-L$cuda_libdir/stubs -lcuda"])

  _PMPIACCEL_GPU_ARCHITECTURES
])

# Sets GPU_ARCHITECTURES, such as "80 90", and NVCC_ARCH_FLAGS.
AC_DEFUN([_PMPIACCEL_GPU_ARCHITECTURES], [
  AC_ARG_WITH([gpu-arch], [AS_HELP_STRING([--with-gpu-arch=LIST],
    [the GPUs to compile for, such as 80,90 (default: each major one that nvcc knows)])])
  # The kernels need the memory model that came with 70.
  gpu_known=$($NVCC --list-gpu-code | sed 's/^sm_//' | sort -nu | awk '$[]1 >= 70' | xargs)
  AS_CASE([$with_gpu_arch],
    ['' | yes], [gpu_wanted=$(printf '%s\n' $gpu_known |
       awk '{ major = int($[]1 / 10) } major != last; { last = major }')],
    dnl The kernels use no feature that a suffix stands for.
    [gpu_wanted=$(echo "$with_gpu_arch" | tr ',; A-Z' '\n\n\na-z' |
       sed -E 's/^(sm|compute)_?//; s/\.//; s/^([[0-9]]+)[[af]]?(\+ptx)?$/\1/')])
  GPU_ARCHITECTURES=$(echo "$gpu_wanted" | sort -V | uniq | tr '\n' ' ' | sed 's/^ //; s/ $//')
  for gpu in ${GPU_ARCHITECTURES:-nothing}; do
    AS_CASE([" $gpu_known "], [*" $gpu "*], [],
      [AC_MSG_ERROR([--with-gpu-arch: can't compile for $gpu. With CUDA $cuda_version, choose from $gpu_known])])
    gpu_flags="$gpu_flags -gencode arch=compute_$gpu,code=sm_$gpu"
  done
  # PTX of the newest, which the driver compiles for later GPUs.
  AC_SUBST([NVCC_ARCH_FLAGS], ["$gpu_flags -gencode arch=compute_$gpu,code=compute_$gpu"])
  AC_SUBST([GPU_ARCHITECTURES])
  AC_DEFINE_UNQUOTED([PMPIACCEL_GPU_ARCHITECTURES], ["$GPU_ARCHITECTURES"],
    [The GPUs that the kernels are compiled for.])
])

# PMPIACCEL_NCCL
# Sets NCCL_CFLAGS. The library opens NCCL as it runs, and finds it by the run path.
AC_DEFUN([PMPIACCEL_NCCL], [
  AC_ARG_WITH([nccl], [AS_HELP_STRING([--with-nccl=DIR],
    [where NCCL is installed (default: with the CUDA Toolkit, or in the system's folders)])])
  AS_CASE([$with_nccl],
    [no], [AC_MSG_ERROR([building needs nccl.h, though running doesn't need NCCL])],
    ['' | yes], [],
    [PMPIACCEL_TAKE_FOLDER([NCCL], [nccl], [nccl.h], [libnccl.so.2])])
])

# PMPIACCEL_NVCC_WORKS
# nvcc refuses a g++ that is newer than itself, which is better learnt now than at the end of a build.
AC_DEFUN([PMPIACCEL_NVCC_WORKS], [
  AC_MSG_CHECKING([whether nvcc compiles C++20])
  : >conftest.cu
  nvcc_said=$($NVCC -std=c++20 -arch=compute_${GPU_ARCHITECTURES%% *} -ptx conftest.cu -o conftest.ptx 2>&1)
  AS_IF([test $? = 0], [AC_MSG_RESULT([yes])], [
    AC_MSG_RESULT([no])
    AC_MSG_ERROR([nvcc failed. To give it another compiler, add NVCC='$NVCC -ccbin g++-12' or the like.
$nvcc_said])])
  rm -f conftest.cu conftest.ptx
])
