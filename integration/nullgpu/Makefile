# make               the null GPU, and the test programs for each runtime of install-rocm
# make hip6.4        the same for one of them
# make installed ROCM=/opt/rocm [ARCHS=gfx90a]    for a ROCm of your own

ORACLES_DIR ?= $(HOME)/.cache/trace-oracles
OUT ?= ../../target/nullgpu
ARCHS ?= gfx942
RUNTIMES = hip6.3 hip6.4 hip7

CC = gcc
CFLAGS = -O2 -g -Wall -Wextra -Werror -D_GNU_SOURCE -fPIC
HEADERS = $(wildcard src/*.h workloads/*.h) Makefile

all: $(RUNTIMES)

# Linked aside and renamed, so that running programs keep their copy.
$(OUT)/libnullgpu.so: $(wildcard src/*.c) $(HEADERS)
	mkdir -p $(@D)
	$(CC) -std=gnu11 $(CFLAGS) -fvisibility=hidden -shared -idirafter src/fallback -Wl,-z,defs \
		$(filter %.c,$^) -o $@.new -pthread -ldl
	mv $@.new $@

$(RUNTIMES) installed: $(OUT)/libnullgpu.so
	$(MAKE) --no-print-directory programs RUNTIME=$@

# The cached runtimes share their object files, which are compiled with HIP 6.4's headers, so two
# of them must not be built at once.
ifndef RUNTIME
.NOTPARALLEL:
endif
OBJECTS = $(OUT)/objects
CLANG = $(ORACLES_DIR)/clang/bin
DEVICE_LIBS = $(ORACLES_DIR)/clang/lib/amdgcn/bitcode
INCLUDES = -isystem $(ORACLES_DIR)/debian/usr/include -idirafter $(ORACLES_DIR)/rocm/include

ifeq ($(RUNTIME),hip6.3)
LIB = $(ORACLES_DIR)/rocm/lib
else ifeq ($(RUNTIME),installed)
LIB = $(ROCM)/lib
OBJECTS = $(OUT)/installed/objects
INCLUDES := -isystem $(ROCM)/include $(INCLUDES)
ifneq ($(wildcard $(ROCM)/llvm/bin/clang++),)
CLANG = $(ROCM)/llvm/bin
DEVICE_LIBS = $(ROCM)/amdgcn/bitcode
endif
else
# Debian's runtimes need the newer libc that was unpacked with them.
DEBIAN = $(ORACLES_DIR)/$(if $(filter hip7,$(RUNTIME)),debian-hip7,debian)/usr
LIB = $(DEBIAN)/lib/x86_64-linux-gnu
LOADER = -Wl,--dynamic-linker=$(LIB)/ld-linux-x86-64.so.2,-rpath,$(LIB)
OWN_INCLUDES = -isystem $(DEBIAN)/include
endif

BIN = $(OUT)/$(RUNTIME)
HIP = $(CLANG)/clang++ -x hip -std=c++17 $(filter-out -g -D%,$(CFLAGS)) -nogpuinc \
	--rocm-device-lib-path=$(DEVICE_LIBS) $(INCLUDES) -include __clang_hip_runtime_wrapper.h
# RPATH, unlike RUNPATH, also finds what the runtimes need. They are named by path, since -L would
# put their libc before the system's.
LINK = -pthread -Wl,--as-needed,--disable-new-dtags,--allow-shlib-undefined
HIP_LIBRARY = $(shell readelf -d $(LIB)/libamdhip64.so | sed -n 's/.*soname: \[\(.*\)\]/\1/p')
ROCM_LIBRARIES = $(LIB)/$(HIP_LIBRARY) $(LIB)/libhsa-runtime64.so.1 $(LIB)/libroctx64.so.4
NAMES = $(basename $(notdir $(wildcard workloads/*.hip workloads/*.c)))

programs: $(NAMES:%=$(BIN)/%) $(ARCHS:%=$(BIN)/%.hsaco) $(BIN)/libcounting.so \
	$(BIN)/private/libmodule.so $(OUT)/stand-in/librocprofiler-sdk.so.1

programs: $(BIN)/librccl_script.so $(BIN)/librccl-copy.so

vpath %.hip workloads libraries sdk

# Only for a ROCm that has rocprofiler-sdk.
ifneq ($(wildcard $(LIB)/librocprofiler-sdk.so),)
programs: $(BIN)/collectives $(BIN)/librccl-table.so $(BIN)/libminimal.so $(BIN)/librecorder.so
endif

$(BIN)/librccl-table.so: LINK += -shared
$(BIN)/collectives $(BIN)/librccl-table.so: $(OBJECTS)/collectives.o | $(BIN)
	$(CXX) $(LINK) $(SEARCH) $< $(ROCM_LIBRARIES) $(LIB)/librocprofiler-register.so -o $@

$(BIN)/lib%.so: sdk/%.cpp $(wildcard sdk/*.h) Makefile | $(BIN)
	$(CXX) -std=c++17 $(CFLAGS) -D__HIP_PLATFORM_AMD__ $(INCLUDES) -shared $< $(SEARCH) \
		$(LIB)/librocprofiler-sdk.so -o $@

# It links no runtime, so one serves them all.
$(OUT)/stand-in/librocprofiler-sdk.so.1: sdk/stand_in.cpp sdk/switching.h Makefile
	mkdir -p $(@D)
	$(CXX) -std=c++17 $(CFLAGS) -isystem $(ORACLES_DIR)/rocm/include/hsa -shared $< \
		-Wl,-z,nodelete -pthread -ldl -o $@

$(OBJECTS)/%.o: %.hip $(HEADERS) | $(OBJECTS)
	$(HIP) $(ARCHS:%=--offload-arch=%) -c $< -o $@

$(OBJECTS)/lines.o: HIP += -g

$(OBJECTS)/%.o: workloads/%.c $(HEADERS) | $(OBJECTS)
	$(CC) -std=gnu11 $(CFLAGS) $(INCLUDES) -c $< -o $@

$(OBJECTS)/%.hsaco: $(HEADERS) | $(OBJECTS)
	$(HIP) --offload-arch=$* --offload-device-only --no-gpu-bundle-output \
		-Wno-pragma-once-outside-header workloads/hip_program.h -o $@

$(ARCHS:%=$(BIN)/%.hsaco): $(BIN)/%: $(OBJECTS)/% | $(BIN)
	cp $< $@

$(NAMES:%=$(BIN)/%): $(BIN)/%: $(OBJECTS)/%.o $(LIB)/libamdhip64.so | $(BIN)
	$(CXX) $(LINK) $(LOADER) $(SEARCH) $< $(filter $(BIN)/%.so,$^) $(ROCM_LIBRARIES) -ldl -o $@

SEARCH = -Wl,-rpath,$(LIB)
$(BIN)/private_hip: SEARCH =
$(BIN)/before_main: $(BIN)/libconstructor.so

$(BIN)/libconstructor.so: $(OBJECTS)/constructor.o $(LIB)/libamdhip64.so | $(BIN)
	$(CXX) $(LINK) -shared -Wl,-soname,$(abspath $@) $(SEARCH) $< $(ROCM_LIBRARIES) -o $@

# Two copies of a stand-in for RCCL, and its user as a program and as a plug-in. The first
# calls its own functions through their exported names, as RCCL does.
$(BIN)/rccl_script: $(BIN)/librccl.so
$(BIN)/librccl-copy.so: LINK += -Wl,-Bsymbolic
$(OBJECTS)/rccl.o: HIP += -fsemantic-interposition
$(OBJECTS)/rccl.o $(OBJECTS)/rccl_script.o: $(wildcard libraries/rccl*.h)

$(BIN)/librccl.so $(BIN)/librccl-copy.so: $(OBJECTS)/rccl.o $(LIB)/libamdhip64.so | $(BIN)
	$(CXX) $(LINK) -shared -Wl,-soname,$(abspath $@) $(SEARCH) $< $(ROCM_LIBRARIES) -o $@

$(BIN)/librccl_script.so: $(OBJECTS)/rccl_script.o $(BIN)/librccl.so
	$(CXX) $(LINK) -shared $(SEARCH) $^ $(ROCM_LIBRARIES) -o $@

# The size of HIP's record of a call depends on the release, so this takes the runtime's headers.
$(BIN)/libcounting.so: libraries/counting.cpp $(LIB)/libamdhip64.so Makefile | $(BIN)
	$(CXX) -std=c++17 $(CFLAGS) -D__HIP_PLATFORM_AMD__ -DHIP_LIBRARY='"$(LIB)/$(HIP_LIBRARY)"' \
		$(OWN_INCLUDES) $(INCLUDES) -shared $< -ldl -o $@

$(BIN)/private/libmodule.so: $(OBJECTS)/module.o $(LIB)/libamdhip64.so
	mkdir -p $(@D)
	ln -sf $(wildcard $(LIB)/libamd_comgr.so.* $(LIB)/librocprofiler-register.so.*) $(@D)
	cp --remove-destination $(ROCM_LIBRARIES) $(@D)
	$(CXX) $(LINK) -shared -Wl,-rpath,'$$ORIGIN:$(LIB)' $< $(ROCM_LIBRARIES) -o $@

$(OBJECTS) $(BIN):
	mkdir -p $@

.PHONY: all programs installed $(RUNTIMES)
.DELETE_ON_ERROR:
