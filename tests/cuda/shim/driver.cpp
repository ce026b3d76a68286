// The driver: two small GPUs whose memory is the host's, and whose work is done by the time it is queued.

#include <dlfcn.h>
#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <cstring>
#include <map>
#include <mutex>
#include <string>

#include "shim.h"

struct Gpu {
    std::map<const char*, size_t> allocations;
    size_t live, reserved;
};

namespace {

enum Status {
    SUCCESS,
    OUT_OF_MEMORY = 2,
    STUB_LIBRARY = 34,
    INVALID_IMAGE = 200,
    ILLEGAL_ADDRESS = 700,
    LAUNCH_FAILED = 719
};

// Other processes have some of a real GPU too.
constexpr size_t TOTAL_BYTES = 1 << 30, FREE_BYTES = TOTAL_BYTES / 4 * 3;

// Fresh memory and the margins around it read as NaN or -1.
constexpr size_t MARGIN = 256;
constexpr char POISON = -1;

Gpu gpus[2];
thread_local Gpu* current;
std::mutex memory;

// A module, and its one kernel.
struct Function {
    Gpu* gpu;
    void* library;
    const Kernel* kernel;
    unsigned most_shared_bytes = 48 << 10;
};

// The first call after a crash gets its status, and later ones a vaguer one.
int health() {
    int64_t status = panel().crash;
    if (status) panel().crash = LAUNCH_FAILED;
    return status;
}

}  // namespace

Panel& panel() {
    static Panel* shared = [] {
        int file = memfd_create("corten-shim", MFD_CLOEXEC);
        REQUIRE(file >= 0 && ftruncate(file, sizeof(Panel)) == 0, "the panel has no memory");
        return static_cast<Panel*>(mmap(nullptr, sizeof(Panel), PROT_READ | PROT_WRITE, MAP_SHARED, file, 0));
    }();
    return *shared;
}

bool is_short_of_memory() { return panel().shortage > (current->reserved == current->live); }

bool lies_in(const char* folder) {
    Dl_info own;
    dladdr(gpus, &own);
    return std::strstr(own.dli_fname, (std::string("/") + folder + "/").c_str());
}

void require_current(const Gpu* gpu) { REQUIRE(gpu == current, "a call is for another GPU than the thread's"); }

void require_memory(const Gpu* gpu, const void* address, size_t bytes) {
    std::lock_guard lock(memory);
    const char* start = static_cast<const char*>(address);
    auto found = gpu->allocations.upper_bound(start);
    REQUIRE(found != gpu->allocations.begin(), "an address is not this GPU's");
    --found;
    REQUIRE(start + bytes <= found->first + found->second, "bytes lie outside their allocation");
}

extern "C" {

int cuInit(unsigned) { return lies_in("stubs") ? STUB_LIBRARY : (panel(), SUCCESS); }
int cuDriverGetVersion(int* version) { return *version = release(), SUCCESS; }

int cuGetErrorName(int status, const char** name) {
    return *name = status == ILLEGAL_ADDRESS ? "CUDA_ERROR_ILLEGAL_ADDRESS" : "an error of the shim", SUCCESS;
}

int cuDeviceGetCount(int* count) { return *count = 2, SUCCESS; }
int cuDeviceGet(int* device, int ordinal) { return *device = ordinal, SUCCESS; }
int cuDeviceTotalMem_v2(size_t* bytes, int) { return *bytes = TOTAL_BYTES, SUCCESS; }
int cuDevicePrimaryCtxRetain(Gpu** context, int device) { return *context = &gpus[device], SUCCESS; }
int cuCtxSetCurrent(Gpu* context) { return current = context, SUCCESS; }
int cuStreamCreate(Gpu** stream, unsigned) { return *stream = current, SUCCESS; }
int cuStreamSynchronize(Gpu* stream) { return require_current(stream), panel().waits++, health(); }
int cuEventCreate(Gpu** event, unsigned) { return *event = current, SUCCESS; }
int cuEventRecord(Gpu* event, Gpu* stream) { return require_current(event), require_current(stream), SUCCESS; }
int cuStreamWaitEvent(Gpu* stream, Gpu*, unsigned) { return require_current(stream), SUCCESS; }
int cuEventDestroy_v2(Gpu*) { return SUCCESS; }

// One multiprocessor, so that kernels must loop over their items. The second GPU is of the kind made for games.
int cuDeviceGetAttribute(int* value, int attribute, int device) {
    const int own = capability() == 80 && device == 1 ? 86 : capability();
    enum { MULTIPROCESSORS = 16, MAJOR = 75, MINOR = 76, HAS_POOLS = 115 };
    *value =
        std::map<int, int>{{MULTIPROCESSORS, 1}, {MAJOR, own / 10}, {MINOR, own % 10}, {HAS_POOLS, 1}}.at(attribute);
    return SUCCESS;
}

int cuMemPoolCreate(Gpu** pool, const int* properties) { return *pool = &gpus[properties[3]], SUCCESS; }
int cuMemPoolSetAttribute(Gpu*, int, void*) { return SUCCESS; }
int cuMemPoolGetAttribute(Gpu* pool, int, uint64_t* reserved) { return *reserved = pool->reserved, SUCCESS; }
int cuMemPoolTrimTo(Gpu* pool, size_t) { return pool->reserved = pool->live, SUCCESS; }

int cuMemAllocFromPoolAsync(char** address, size_t bytes, Gpu* pool, Gpu* stream) {
    require_current(pool), require_current(stream);
    REQUIRE(bytes > 0, "an allocation is empty");
    if (int status = health()) return status;
    std::lock_guard lock(memory);
    if (bytes > FREE_BYTES - pool->live) return OUT_OF_MEMORY;
    char* block = static_cast<char*>(std::aligned_alloc(MARGIN, (bytes / MARGIN + 3) * MARGIN));
    std::memset(block, POISON, bytes + 2 * MARGIN);
    pool->allocations[*address = block + MARGIN] = bytes;
    pool->reserved = std::max(pool->reserved, pool->live += bytes);
    return SUCCESS;
}

int cuMemFreeAsync(char* address, Gpu* stream) {
    require_current(stream);
    std::lock_guard lock(memory);
    auto found = stream->allocations.extract(address);
    REQUIRE(!found.empty(), "memory is freed twice, or on another GPU");
    size_t bytes = found.mapped();
    for (char* margin : {address - MARGIN, address + bytes}) {
        REQUIRE(size_t(std::count(margin, margin + MARGIN, POISON)) == MARGIN, "a kernel wrote outside its memory");
    }
    std::memset(address, POISON, bytes);
    // The compiler would drop writes to memory that is freed next.
    asm volatile("" ::: "memory");
    std::free(address - MARGIN);
    stream->live -= bytes;
    return SUCCESS;
}

int cuMemsetD8Async(void* target, unsigned char value, size_t bytes, Gpu* stream) {
    require_current(stream), require_memory(stream, target, bytes);
    return std::memset(target, value, bytes), SUCCESS;
}

int cuMemcpyHtoDAsync_v2(void* target, const void* source, size_t bytes, Gpu* stream) {
    require_current(stream), require_memory(stream, target, bytes);
    return std::memcpy(target, source, bytes), SUCCESS;
}

int cuMemcpyDtoHAsync_v2(void* target, const void* source, size_t bytes, Gpu* stream) {
    require_current(stream), require_memory(stream, source, bytes);
    return std::memcpy(target, source, bytes), SUCCESS;
}

int cuMemcpyPeerAsync(void* target, Gpu* to, const void* source, Gpu* from, size_t bytes, Gpu* stream) {
    require_current(stream), require_memory(to, target, bytes), require_memory(from, source, bytes);
    return std::memcpy(target, source, bytes), SUCCESS;
}

// An image is the path of a shared library, or empty for a hollow kernel.
int cuModuleLoadData(Function** module, const char* image) {
    if (int status = health()) return status;
    if (is_short_of_memory()) return OUT_OF_MEMORY;
    void* library = *image ? dlopen(image, RTLD_NOW | RTLD_LOCAL) : nullptr;
    if (*image && !library) return std::fprintf(stderr, "CUDA shim: %s\n", dlerror()), INVALID_IMAGE;
    *module =
        new Function{current, library, library ? static_cast<const Kernel*>(dlsym(library, "shim_kernel")) : nullptr};
    return panel().modules++, SUCCESS;
}

int cuModuleUnload(Function* module) {
    if (module->library) dlclose(module->library);
    return delete module, panel().modules--, SUCCESS;
}

int cuModuleGetFunction(Function** function, Function* module, const char* name) {
    REQUIRE(!module->library || dlsym(module->library, name), "a module lacks the function");
    return *function = module, SUCCESS;
}

int cuFuncSetAttribute(Function* function, int attribute, int bytes) {
    REQUIRE(attribute == 8 && bytes <= 99 << 10, "some GPUs have less shared memory");
    return function->most_shared_bytes = bytes, SUCCESS;
}

int cuLaunchKernel(Function* function, unsigned blocks, unsigned, unsigned, unsigned threads, unsigned, unsigned,
                   unsigned shared_bytes, Gpu* stream, void**, void** extra) {
    if (int status = health()) return status;
    panel().launches++;
    if (!function->kernel) return SUCCESS;
    require_current(stream), require_current(function->gpu);
    REQUIRE(extra[0] == (void*)1 && extra[2] == (void*)2 && !extra[4], "the arguments are not one packed buffer");
    size_t bytes = *static_cast<size_t*>(extra[3]);
    REQUIRE(bytes == function->kernel->argument_bytes && bytes <= 4096, "the arguments do not fit the kernel");
    REQUIRE(shared_bytes <= function->most_shared_bytes, "a launch has more shared memory than was allowed");
    run_grid(*function->kernel, blocks, threads, shared_bytes, static_cast<const char*>(extra[1]));
    return SUCCESS;
}
}
