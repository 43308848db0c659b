! Some of CUDA's runtime and driver, for a Fortran unit that uses iso_c_binding.
interface
  integer(c_int) function cudaGetDeviceCount(count) bind(c, name='cudaGetDeviceCount')
    import
    integer(c_int) :: count
  end function
  integer(c_int) function cudaSetDevice(device) bind(c, name='cudaSetDevice')
    import
    integer(c_int), value :: device
  end function
  integer(c_int) function cudaDeviceGetAttribute(answer, attribute, device) &
      bind(c, name='cudaDeviceGetAttribute')
    import
    integer(c_int) :: answer
    integer(c_int), value :: attribute, device
  end function
  integer(c_int) function cudaDeviceSynchronize() bind(c, name='cudaDeviceSynchronize')
    import
  end function
  integer(c_int) function cudaMalloc(address, bytes) bind(c, name='cudaMalloc')
    import
    type(c_ptr) :: address
    integer(c_size_t), value :: bytes
  end function
  integer(c_int) function cudaMemset(address, byte, bytes) bind(c, name='cudaMemset')
    import
    type(c_ptr), value :: address
    integer(c_int), value :: byte
    integer(c_size_t), value :: bytes
  end function
  integer(c_int) function cudaMemcpy(to, from, bytes, direction) bind(c, name='cudaMemcpy')
    import
    type(c_ptr), value :: to, from
    integer(c_size_t), value :: bytes
    integer(c_int), value :: direction
  end function
  integer(c_int) function cuModuleLoadData(handle, image) bind(c, name='cuModuleLoadData')
    import
    type(c_ptr) :: handle
    character(kind=c_char) :: image(*)
  end function
  integer(c_int) function cuModuleGetFunction(kernel, handle, name) &
      bind(c, name='cuModuleGetFunction')
    import
    type(c_ptr) :: kernel
    type(c_ptr), value :: handle
    character(kind=c_char) :: name(*)
  end function
  integer(c_int) function cuLaunchKernel(kernel, grid_x, grid_y, grid_z, block_x, block_y, &
      block_z, shared_bytes, stream, parameters, extra) bind(c, name='cuLaunchKernel')
    import
    type(c_ptr), value :: kernel, stream, extra
    integer(c_int), value :: grid_x, grid_y, grid_z, block_x, block_y, block_z, shared_bytes
    type(c_ptr) :: parameters(*)
  end function
end interface
