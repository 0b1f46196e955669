/* The directory tree that stands in for KFD's sysfs and /dev entries. */
#include "nullgpu.h"

#include <errno.h>
#include <ftw.h>
#include <limits.h>
#include <linux/kfd_sysfs.h>
#include <pthread.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

/* Without this capability ROCr 7 leaves the driver open in hsa_shut_down(),
 * and a second hsa_init() fails. */
enum { CAP_DEBUG_FIRMWARE = 1 << 29 };

/* The tree is described twice: first with no directory, only to hash its
 * contents into a name, then for real unless a tree of that name exists. */
struct tree {
    const char *directory;
    uint64_t hash;
};

__attribute__((format(printf, 3, 4))) static void put(struct tree *tree, const char *name,
                                                      const char *format, ...)
{
    char text[4096], path[PATH_MAX];
    va_list args;
    va_start(args, format);
    vsnprintf(text, sizeof text, format, args);
    va_end(args);

    for (const char *c = name; *c; c++)
        tree->hash = (tree->hash ^ (uint8_t)*c) * 0x100000001b3;
    for (const char *c = text; *c; c++)
        tree->hash = (tree->hash ^ (uint8_t)*c) * 0x100000001b3;
    if (!tree->directory)
        return;

    snprintf(path, sizeof path, "%s/%s", tree->directory, name);
    for (char *slash = path + strlen(tree->directory); (slash = strchr(slash + 1, '/'));) {
        *slash = 0;
        mkdir(path, 0755);
        *slash = '/';
    }
    FILE *file = fopen(path, "we");
    if (!file || fputs(text, file) < 0 || fclose(file))
        die("cannot write %s: %s", path, strerror(errno));
}

#define PUT_NODE(tree, node, leaf, index, ...)                                                     \
    do {                                                                                           \
        char format[96], name[128];                                                                \
        snprintf(format, sizeof format, "kfd/topology/nodes/%u/%s", node, leaf);                   \
        snprintf(name, sizeof name, format, index);                                                \
        put(tree, name, __VA_ARGS__);                                                              \
    } while (0)

static void put_link(struct tree *tree, unsigned from, unsigned index, unsigned to)
{
    bool xgmi = from && to;
    PUT_NODE(tree, from, "io_links/%u/properties", index,
             "type %u\nversion_major 0\nversion_minor 0\nnode_from %u\nnode_to %u\nweight %u\n"
             "min_latency 0\nmax_latency 0\nmin_bandwidth 64000\nmax_bandwidth 64000\n"
             "recommended_transfer_size 0\nflags %u\n",
             xgmi ? HSA_IOLINK_TYPE_XGMI : HSA_IOLINK_TYPE_PCIEXPRESS, from, to, xgmi ? 15 : 20,
             HSA_IOLINK_FLAGS_ENABLED);
}

static void put_memory(struct tree *tree, unsigned node, unsigned heap, uint64_t bytes)
{
    PUT_NODE(tree, node, "mem_banks/%u/properties", 0,
             "heap_type %u\nsize_in_bytes %lu\nflags 0\nwidth %u\nmem_clk_max 1300\n", heap, bytes,
             node ? 8192 : 64);
}

static void put_cpu(struct tree *tree, const struct config *c)
{
    PUT_NODE(tree, 0, "gpu_id", 0, "0\n");
    PUT_NODE(tree, 0, "name", 0, "\n");
    PUT_NODE(tree, 0, "properties", 0,
             "cpu_cores_count %ld\nsimd_count 0\nmem_banks_count 1\ncaches_count 0\n"
             "io_links_count %u\np2p_links_count 0\ncpu_core_id_base 0\nsimd_id_base 0\n"
             "max_waves_per_simd 0\nlds_size_in_kb 0\ngds_size_in_kb 0\nnum_gws 0\n"
             "wave_front_size 0\narray_count 0\nsimd_arrays_per_engine 0\ncu_per_simd_array 0\n"
             "simd_per_cu 0\nmax_slots_scratch_cu 0\ngfx_target_version 0\nvendor_id 0\n"
             "device_id 0\nlocation_id 0\ndomain 0\ndrm_render_minor 0\nhive_id 0\n"
             "num_sdma_engines 0\nnum_sdma_xgmi_engines 0\nnum_sdma_queues_per_engine 0\n"
             "num_cp_queues 0\nmax_engine_clk_ccompute 3000\n",
             sysconf(_SC_NPROCESSORS_ONLN), c->gpus);
    put_memory(tree, 0, HSA_MEM_HEAP_TYPE_SYSTEM, sysconf(_SC_PHYS_PAGES) * sysconf(_SC_PAGESIZE));
    for (unsigned gpu = 0; gpu < c->gpus; gpu++)
        put_link(tree, 0, gpu, gpu + 1);
}

static void put_gpu(struct tree *tree, const struct config *c, unsigned gpu)
{
    const struct model *m = c->model;
    unsigned node = gpu + 1, first_simd = 0x80000000u + gpu * 0x1000, links = 0;
    unsigned capability = HSA_CAP_DOORBELL_TYPE_2_0 << HSA_CAP_DOORBELL_TYPE_TOTALBITS_SHIFT |
                          HSA_CAP_SRAM_EDCSUPPORTED | CAP_DEBUG_FIRMWARE;

    PUT_NODE(tree, node, "gpu_id", 0, "%u\n", FIRST_GPU_ID + gpu);
    PUT_NODE(tree, node, "name", 0, "%s\n", m->name);
    /* From firmware 177 on, ROCr expects gfx942 to take part in asynchronous
     * scratch reclaim, which the engine does not model. */
    PUT_NODE(tree, node, "properties", 0,
             "cpu_cores_count 0\nsimd_count %u\nmem_banks_count 1\ncaches_count 2\n"
             "io_links_count %u\np2p_links_count 0\ncpu_core_id_base 0\nsimd_id_base %u\n"
             "max_waves_per_simd %u\nlds_size_in_kb 64\ngds_size_in_kb 0\nnum_gws 64\n"
             "wave_front_size 64\narray_count %u\nsimd_arrays_per_engine 1\ncu_per_simd_array %u\n"
             "simd_per_cu 4\nmax_slots_scratch_cu 32\ngfx_target_version %u\nvendor_id 4098\n"
             "device_id %u\nlocation_id %u\ndomain 0\ndrm_render_minor %u\nhive_id %u\n"
             "num_sdma_engines 2\nnum_sdma_xgmi_engines %u\nnum_sdma_queues_per_engine 8\n"
             "num_cp_queues 24\nmax_engine_clk_fcompute 2100\nlocal_mem_size 0\nfw_version 150\n"
             "capability %u\ndebug_prop 0\nsdma_fw_version 19\nunique_id %u\nnum_xcc %u\n"
             "max_engine_clk_ccompute 3000\n",
             m->compute_units * 4, c->gpus, first_simd, m->waves_per_simd, m->shader_arrays,
             (m->compute_units + m->shader_arrays - 1) / m->shader_arrays, m->target_version,
             m->device_id, (0x10 + gpu) << 8, FIRST_RENDER_MINOR + gpu, c->gpus > 1,
             c->gpus > 1 ? 6 : 0, capability, 0xd0000 + gpu, m->xccs);
    put_memory(tree, node, HSA_MEM_HEAP_TYPE_FB_PUBLIC, VRAM_BYTES);
    for (unsigned level = 1; level <= 2; level++)
        PUT_NODE(tree, node, "caches/%u/properties", level - 1,
                 "processor_id_low %u\nlevel %u\nsize %u\ncache_line_size 128\n"
                 "cache_lines_per_tag 0\nassociation 0\nlatency 0\ntype %u\nsibling_map 1\n",
                 first_simd, level, level == 1 ? 32 : 4096,
                 HSA_CACHE_TYPE_DATA | HSA_CACHE_TYPE_HSACU);
    for (unsigned to = 0; to <= c->gpus; to++)
        if (to != node)
            put_link(tree, node, links++, to);

    char name[32];
    snprintf(name, sizeof name, "dev/dri/renderD%u", FIRST_RENDER_MINOR + gpu);
    put(tree, name, "\n");
}

static void describe(struct tree *tree)
{
    put(tree, "dev/kfd", "\n");
    put(tree, "module/initstate", "live\n");
    put(tree, "kfd/topology/generation_id", "1\n");
    put(tree, "kfd/topology/system_properties", "platform_oem 0\nplatform_id 0\nplatform_rev 0\n");
    put_cpu(tree, config());
    for (unsigned gpu = 0; gpu < config()->gpus; gpu++)
        put_gpu(tree, config(), gpu);
}

static int remove_entry(const char *path, const struct stat *s, int type, struct FTW *walk)
{
    (void)s, (void)type, (void)walk;
    return remove(path);
}

static char root[PATH_MAX / 2];
static struct stat kfd_file, render_files[MAX_GPUS];
static bool tree_ready;

static void build_tree(void)
{
    const char *temp = getenv("TMPDIR");
    struct tree tree = {NULL, 0xcbf29ce484222325};
    char path[PATH_MAX];
    struct stat found;

    describe(&tree);
    snprintf(root, sizeof root, "%s/nullgpu-%u-%016lx", temp && *temp == '/' ? temp : P_tmpdir,
             geteuid(), tree.hash);
    if (lstat(root, &found)) {
        /* Built aside and renamed, so that racing processes see a whole tree or none. */
        snprintf(path, sizeof path, "%s.XXXXXX", root);
        if (!(tree.directory = mkdtemp(path)))
            die("cannot create %s: %s", path, strerror(errno));
        describe(&tree);
        if (rename(path, root))
            nftw(path, remove_entry, 8, FTW_DEPTH | FTW_PHYS);
    }
    snprintf(path, sizeof path, "%s/dev/kfd", root);
    if (lstat(root, &found) || found.st_uid != geteuid() || stat(path, &kfd_file))
        die("%s is damaged or belongs to another user; remove it", root);
    for (unsigned gpu = 0; gpu < config()->gpus; gpu++) {
        snprintf(path, sizeof path, "%s/dev/dri/renderD%u", root, FIRST_RENDER_MINOR + gpu);
        stat(path, &render_files[gpu]);
    }
    __atomic_store_n(&tree_ready, true, __ATOMIC_RELEASE);
}

const char *tree_root(void)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, build_tree);
    return root;
}

/* Devices are recognised by inode, which stays right across dup() and close(). */
static int find_file(int fd, const struct stat *files, unsigned count)
{
    struct stat s;
    if (fd < 0 || !__atomic_load_n(&tree_ready, __ATOMIC_ACQUIRE) || fstat(fd, &s))
        return -1;
    for (unsigned i = 0; i < count; i++)
        if (s.st_ino == files[i].st_ino && s.st_dev == files[i].st_dev)
            return i;
    return -1;
}

bool is_kfd(int fd) { return find_file(fd, &kfd_file, 1) == 0; }

int render_node_gpu(int fd) { return find_file(fd, render_files, MAX_GPUS); }
