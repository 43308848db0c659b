# shellcheck shell=bash
# What is compared, in the order of each round. Ours comes last, so that it has no ratio until every
# peer has had its turn.
#   implementation NAME MPI HOW [env's arguments for each rank...]
# MPI is `ours` or a folder in peers/. HOW is `preload`, or a value of the benchmark's --via.

# These undo what start-ranks and launch.sh do to keep the GPU from an MPI. Networks stay off.
ucx=('UCX_TLS=self,sm,cuda_copy,cuda_ipc' 'UCX_MODULES=cma,cuda')
openmpi=(-u OMPI_MCA_accelerator "${ucx[@]}" OMPI_MCA_opal_cuda_support=1 'OMPI_MCA_btl=self,sm,smcuda')
on_ucx=(OMPI_MCA_pml=ucx OMPI_MCA_pml_ucx_tls=any OMPI_MCA_pml_ucx_devices=any)
with_ucc=(OMPI_MCA_coll=^hcoll OMPI_MCA_coll_ucc_enable=1 OMPI_MCA_coll_ucc_priority=100)

implementation staged-by-hand ours staging
implementation openmpi-ucc openmpi mpi "${openmpi[@]}" "${on_ucx[@]}" "${with_ucc[@]}"
implementation openmpi-ucx openmpi mpi "${openmpi[@]}" "${on_ucx[@]}"
implementation openmpi-ob1 openmpi mpi "${openmpi[@]}" OMPI_MCA_pml=ob1
implementation mvapich mvapich mpi "${ucx[@]}" MPIR_CVAR_ENABLE_GPU=1
implementation mvapich-doubles mvapich mpi "${ucx[@]}" MPIR_CVAR_ENABLE_GPU=1 MPIR_CVAR_GPU_DOUBLE_SUPPORT=1
implementation nccl-by-hand ours nccl NCCL_MULTI_RANK_GPU_ENABLE=1
# Strict, so that no figure for a route is that of its fallback.
implementation pmpiaccel-staged ours preload PMPIACCEL_STRICT=1 PMPIACCEL_ROUTE=staged
implementation pmpiaccel-nccl ours preload PMPIACCEL_STRICT=1 PMPIACCEL_ROUTE=nccl
implementation pmpiaccel ours preload PMPIACCEL_ROUTE=auto
