// Another PMPI tool. It takes the start and the end, and leaves a file to show for each.
#include <mpi.h>

#include <fstream>

int MPI_Init(int* argc, char*** argv) {
  std::ofstream("tool-saw-init") << '\n';
  return PMPI_Init(argc, argv);
}

int MPI_Finalize() {
  std::ofstream("tool-saw-finalize") << '\n';
  return PMPI_Finalize();
}
