ACLOCAL_AMFLAGS = -I m4
AM_DISTCHECK_CONFIGURE_FLAGS = --enable-tests $(TOOLKIT_OPTIONS) $(HOST_OPTIONS)

AM_CPPFLAGS = -I$(srcdir)/src -DFMT_HEADER_ONLY -DMPICH_SKIP_MPICXX $(DEPENDENCY_CFLAGS)
AM_CXXFLAGS = -Wall -Wextra -Wshadow -Wno-missing-field-initializers -pthread
NVCCFLAGS = -std=c++20 -O3 -fmad=false -I$(srcdir)/src
AM_FCFLAGS = $(MPI_FCFLAGS)
if WERROR
AM_CXXFLAGS += -Werror
NVCCFLAGS += -Werror all-warnings
endif

bin_PROGRAMS =
noinst_PROGRAMS =
lib_LTLIBRARIES =
noinst_LTLIBRARIES =
noinst_DATA =
TESTS =
AM_TESTS_ENVIRONMENT = export PYTHON_MPI4PY='$(PYTHON_MPI4PY)';
CLEANFILES =

# files_in FOLDERS, EXTENSIONS: in those folders of the source tree, and up to two levels below.
files_in = $(wildcard $(foreach folder,$1,$(foreach below,/ /*/ /*/*/,$(addprefix $(srcdir)/$(folder)$(below)*.,$2))))

# The tests' scripts and data are named here, as what `if WITH_TESTS` adds would be left out of an
# archive that is made without them.
EXTRA_DIST = bootstrap $(call files_in,tests,awk csv cu f90 html js json py sh supp toml txt xml)

SUFFIXES = .cu .fatbin .ptx
.cu.fatbin:
	@$(MKDIR_P) $(@D)
	$(AM_V_GEN)$(NVCC) $(NVCCFLAGS) $(NVCC_ARCH_FLAGS) --threads 2 -Xfatbin -compress-all -fatbin -o $@ $<
.cu.ptx:
	@$(MKDIR_P) $(@D)
	$(AM_V_GEN)$(NVCC) $(NVCCFLAGS) -ptx -o $@ $<

include src/library.am
include src/tools/tools.am
include src/tools/command/report.am
include packaging/packaging.am

if WITH_TESTS
include tests/sim/sim.am
include tests/gpu/gpu.am
include tests/unit/unit.am
include tests/latency/latency.am
include tests/mpi/mpi.am
include tests/scripts/scripts.am
include tests/compare/compare.am
include tests/sanitize/sanitize.am
include tests/fuzz/fuzz.am
include docs/examples/examples.am
endif
