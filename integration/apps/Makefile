# make ../../target/apps/rccl_NAME    builds rccl_NAME.c against the RCCL of install-apps

ORACLES_DIR ?= $(HOME)/.cache/trace-oracles
OUT ?= ../../target/apps
HIP = $(ORACLES_DIR)/debian-hip7/usr
RCCL = $(ORACLES_DIR)/apps-rccl/usr
LIB = lib/x86_64-linux-gnu

CC = gcc
CFLAGS = -std=gnu11 -O2 -g -Wall -Wextra -Werror -D_GNU_SOURCE -D__HIP_PLATFORM_AMD__ \
	-I../nullgpu/workloads -isystem $(HIP)/include -isystem $(RCCL)/include
# As in the null GPU's Makefile. A program that names nothing of RCCL's is not linked to it, and
# finds it with dlopen.
LINK = -pthread -Wl,--as-needed,--disable-new-dtags,--allow-shlib-undefined \
	-Wl,--dynamic-linker=$(HIP)/$(LIB)/ld-linux-x86-64.so.2,-rpath,$(HIP)/$(LIB):$(RCCL)/$(LIB)
LIBRARIES = $(RCCL)/$(LIB)/librccl.so.1 $(HIP)/$(LIB)/libamdhip64.so.7 $(HIP)/$(LIB)/libroctx64.so.4

# Linked aside and renamed, so that running programs keep their copy.
$(OUT)/rccl_%: rccl_%.c $(wildcard *.h ../nullgpu/*/*.h) Makefile $(LIBRARIES)
	mkdir -p $(@D)
	$(CC) $(CFLAGS) $(LINK) $< $(LIBRARIES) -ldl -o $@.new
	mv $@.new $@
