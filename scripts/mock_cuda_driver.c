// A mock of the CUDA driver calls that CubeCL makes, for check_nvrtc.py: one device whose kernels do nothing.
//
// MOCK_CUDA_COMPUTE_CAPABILITY selects the device: 75, 80 or 90.
// MOCK_CUDA_LOG, if set, is a file that gets one line for each event: "compiled", "loaded KERNEL" or "error REASON".
#define _GNU_SOURCE
#include <cuda.h>
#include <dlfcn.h>
#include <nvrtc.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>

#define MAX_BLOCK_SIZE 1024
#define MAX_BLOCK_Z 64
#define MAX_GRID_X 0x7fffffff
#define MAX_GRID_YZ 65535
// Precedes each allocation and holds its size. A multiple of the 512 bytes that CubeCL aligns to.
#define HEADER_BYTES 4096
// Contexts, streams, events, modules and graphs have no state, so they share one non-null handle.
#define HANDLE ((void *)0x1000)

static const struct Device {
    int compute_capability, multiprocessor_count, shared_memory_kib;
    size_t memory_gib;
    const char *name;
} DEVICES[] = {
    {75, 40, 64, 16, "Mock T4"},
    {80, 108, 163, 40, "Mock A100"},
    {90, 132, 227, 80, "Mock H100"},
};
static const struct Device *device;

static void log_event(const char *event, const char *detail) {
    const char *path = getenv("MOCK_CUDA_LOG");
    FILE *file = path ? fopen(path, "a") : NULL;
    if (!file) return;
    fprintf(file, "%s %s\n", event, detail);
    fclose(file);
}

// Wraps NVRTC's function, because CubeCL reports a failed compilation only if the kernel's output is read.
nvrtcResult nvrtcCompileProgram(nvrtcProgram program, int option_count, const char *const *options) {
    __typeof__(nvrtcCompileProgram) *compile = dlsym(RTLD_NEXT, "nvrtcCompileProgram");
    nvrtcResult result = compile(program, option_count, options);
    if (result == NVRTC_SUCCESS) log_event("compiled", "");
    else log_event("error", nvrtcGetErrorString(result));
    return result;
}

// Device

CUresult cuInit(unsigned flags) {
    const char *requested = getenv("MOCK_CUDA_COMPUTE_CAPABILITY");
    for (size_t index = 0; requested && index < sizeof DEVICES / sizeof *DEVICES; index++)
        if (DEVICES[index].compute_capability == atoi(requested)) device = &DEVICES[index];
    return device ? CUDA_SUCCESS : CUDA_ERROR_NO_DEVICE;
}

CUresult cuDeviceGet(CUdevice *handle, int ordinal) {
    *handle = 0;
    return ordinal == 0 ? CUDA_SUCCESS : CUDA_ERROR_INVALID_DEVICE;
}

CUresult cuDeviceGetAttribute(int *value, CUdevice_attribute attribute, CUdevice handle) {
    switch (attribute) {
    case CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR: *value = device->compute_capability / 10; break;
    case CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR: *value = device->compute_capability % 10; break;
    case CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT: *value = device->multiprocessor_count; break;
    case CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_BLOCK_OPTIN: *value = device->shared_memory_kib << 10; break;
    case CU_DEVICE_ATTRIBUTE_WARP_SIZE: *value = 32; break;
    case CU_DEVICE_ATTRIBUTE_MAX_THREADS_PER_BLOCK:
    case CU_DEVICE_ATTRIBUTE_MAX_BLOCK_DIM_X:
    case CU_DEVICE_ATTRIBUTE_MAX_BLOCK_DIM_Y: *value = MAX_BLOCK_SIZE; break;
    case CU_DEVICE_ATTRIBUTE_MAX_BLOCK_DIM_Z: *value = MAX_BLOCK_Z; break;
    case CU_DEVICE_ATTRIBUTE_MAX_GRID_DIM_X: *value = MAX_GRID_X; break;
    case CU_DEVICE_ATTRIBUTE_MAX_GRID_DIM_Y:
    case CU_DEVICE_ATTRIBUTE_MAX_GRID_DIM_Z: *value = MAX_GRID_YZ; break;
    case CU_DEVICE_ATTRIBUTE_MEMORY_POOLS_SUPPORTED: *value = 1; break;
    default: return CUDA_ERROR_NOT_SUPPORTED;
    }
    return CUDA_SUCCESS;
}

// NVRTC calls this to reach the compilation cache of any libcuda.so.1, and crashes if the symbol is missing.
CUresult cuGetExportTable(const void **table, const CUuuid *id) {
    *table = NULL;
    return CUDA_ERROR_NOT_SUPPORTED;
}

// Defines a driver call that runs `effect` and succeeds.
#define SUCCEED(signature, effect) \
    CUresult signature {           \
        effect;                    \
        return CUDA_SUCCESS;       \
    }

SUCCEED(cuDriverGetVersion(int *version), *version = CUDA_VERSION)
SUCCEED(cuGetErrorName(CUresult error, const char **text), *text = "MOCK_CUDA_ERROR")
SUCCEED(cuGetErrorString(CUresult error, const char **text), *text = "the mock driver rejected the call")
SUCCEED(cuDeviceGetCount(int *count), *count = 1)
SUCCEED(cuDeviceGetName(char *name, int size, CUdevice handle), snprintf(name, size, "%s", device->name))
SUCCEED(cuDeviceGetPCIBusId(char *id, int size, CUdevice handle), snprintf(id, size, "0000:00:00.0"))
SUCCEED(cuDeviceTotalMem(size_t *bytes, CUdevice handle), *bytes = device->memory_gib << 30)
SUCCEED(cuDevicePrimaryCtxRetain(CUcontext *context, CUdevice handle), *context = HANDLE)
SUCCEED(cuCtxSetCurrent(CUcontext context), )
SUCCEED(cuCtxGetStreamPriorityRange(int *lowest, int *highest), *lowest = *highest = 0)

// Memory

// Anonymous pages read as zeros and are committed on first write, so pools of gigabytes cost nothing.
CUresult cuMemAllocHost(void **pointer, size_t bytes) {
    size_t total_bytes = HEADER_BYTES + bytes;
    char *header = mmap(NULL, total_bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    if (header == MAP_FAILED) return CUDA_ERROR_OUT_OF_MEMORY;
    *(size_t *)header = total_bytes;
    *pointer = header + HEADER_BYTES;
    return CUDA_SUCCESS;
}

CUresult cuMemFreeHost(void *pointer) {
    char *header = (char *)pointer - HEADER_BYTES;
    return munmap(header, *(size_t *)header) ? CUDA_ERROR_INVALID_VALUE : CUDA_SUCCESS;
}

CUresult cuMemAlloc(CUdeviceptr *pointer, size_t bytes) { return cuMemAllocHost((void **)pointer, bytes); }
CUresult cuMemAllocAsync(CUdeviceptr *pointer, size_t bytes, CUstream stream) { return cuMemAlloc(pointer, bytes); }
CUresult cuMemFree(CUdeviceptr pointer) { return cuMemFreeHost((void *)pointer); }
CUresult cuMemFreeAsync(CUdeviceptr pointer, CUstream stream) { return cuMemFree(pointer); }

SUCCEED(cuMemcpyHtoDAsync(CUdeviceptr target, const void *source, size_t bytes, CUstream stream),
        memcpy((void *)target, source, bytes))
SUCCEED(cuMemcpyDtoHAsync(void *target, CUdeviceptr source, size_t bytes, CUstream stream),
        memcpy(target, (void *)source, bytes))
SUCCEED(cuMemcpyDtoDAsync(CUdeviceptr target, CUdeviceptr source, size_t bytes, CUstream stream),
        memmove((void *)target, (void *)source, bytes))

CUresult cuMemcpy2DAsync(const CUDA_MEMCPY2D *copy, CUstream stream) {
    const char *source = copy->srcMemoryType == CU_MEMORYTYPE_HOST ? copy->srcHost : (void *)copy->srcDevice;
    char *target = copy->dstMemoryType == CU_MEMORYTYPE_HOST ? copy->dstHost : (void *)copy->dstDevice;
    for (size_t row = 0; row < copy->Height; row++)
        memcpy(target + (copy->dstY + row) * copy->dstPitch + copy->dstXInBytes,
               source + (copy->srcY + row) * copy->srcPitch + copy->srcXInBytes, copy->WidthInBytes);
    return CUDA_SUCCESS;
}

// Kernels

SUCCEED(cuModuleLoadData(CUmodule *module, const void *ptx), *module = HANDLE)
SUCCEED(cuFuncSetAttribute(CUfunction function, CUfunction_attribute attribute, int value), )

// A function's handle is its name.
CUresult cuModuleGetFunction(CUfunction *function, CUmodule module, const char *name) {
    log_event("loaded", name);
    *function = (CUfunction)strdup(name);
    return CUDA_SUCCESS;
}

CUresult cuLaunchKernel(CUfunction function, unsigned grid_x, unsigned grid_y, unsigned grid_z, unsigned block_x,
                        unsigned block_y, unsigned block_z, unsigned shared_bytes, CUstream stream, void **arguments,
                        void **extra) {
    size_t block_size = (size_t)block_x * block_y * block_z;
    int is_grid_valid = grid_x && grid_y && grid_z && grid_x <= MAX_GRID_X && grid_y <= MAX_GRID_YZ && grid_z <= MAX_GRID_YZ;
    int is_block_valid = block_size && block_size <= MAX_BLOCK_SIZE && block_z <= MAX_BLOCK_Z;
    if (is_grid_valid && is_block_valid && shared_bytes <= device->shared_memory_kib * 1024u) return CUDA_SUCCESS;
    char reason[512];
    snprintf(reason, sizeof reason, "invalid launch of %s: grid=(%u, %u, %u), block=(%u, %u, %u), shared_bytes=%u",
             (char *)function, grid_x, grid_y, grid_z, block_x, block_y, block_z, shared_bytes);
    log_event("error", reason);
    return CUDA_ERROR_INVALID_VALUE;
}

SUCCEED(cuTensorMapEncodeTiled(CUtensorMap *map, CUtensorMapDataType type, cuuint32_t rank, void *address,
                               const cuuint64_t *shape, const cuuint64_t *strides, const cuuint32_t *tile_shape,
                               const cuuint32_t *element_strides, CUtensorMapInterleave interleave,
                               CUtensorMapSwizzle swizzle, CUtensorMapL2promotion promotion,
                               CUtensorMapFloatOOBfill fill),
        memset(map, 0, sizeof *map))
SUCCEED(cuTensorMapEncodeIm2col(CUtensorMap *map, CUtensorMapDataType type, cuuint32_t rank, void *address,
                                const cuuint64_t *shape, const cuuint64_t *strides, const int *lower_corner,
                                const int *upper_corner, cuuint32_t channel_count, cuuint32_t pixel_count,
                                const cuuint32_t *element_strides, CUtensorMapInterleave interleave,
                                CUtensorMapSwizzle swizzle, CUtensorMapL2promotion promotion,
                                CUtensorMapFloatOOBfill fill),
        memset(map, 0, sizeof *map))

// Streams, events and graphs

SUCCEED(cuStreamCreate(CUstream *stream, unsigned flags), *stream = HANDLE)
SUCCEED(cuStreamCreateWithPriority(CUstream *stream, unsigned flags, int priority), *stream = HANDLE)
SUCCEED(cuStreamDestroy(CUstream stream), )
SUCCEED(cuStreamSynchronize(CUstream stream), )
SUCCEED(cuStreamWaitEvent(CUstream stream, CUevent event, unsigned flags), )
SUCCEED(cuEventCreate(CUevent *event, unsigned flags), *event = HANDLE)
SUCCEED(cuEventDestroy(CUevent event), )
SUCCEED(cuEventRecord(CUevent event, CUstream stream), )
SUCCEED(cuEventSynchronize(CUevent event), )
SUCCEED(cuEventElapsedTime(float *milliseconds, CUevent start, CUevent end), *milliseconds = 1e-3f)
SUCCEED(cuStreamBeginCapture(CUstream stream, CUstreamCaptureMode mode), )
SUCCEED(cuStreamEndCapture(CUstream stream, CUgraph *graph), *graph = HANDLE)
SUCCEED(cuGraphGetNodes(CUgraph graph, CUgraphNode *nodes, size_t *count), *count = 0)
SUCCEED(cuGraphInstantiateWithFlags(CUgraphExec *executable, CUgraph graph, unsigned long long flags),
        *executable = HANDLE)
SUCCEED(cuGraphUpload(CUgraphExec executable, CUstream stream), )
SUCCEED(cuGraphLaunch(CUgraphExec executable, CUstream stream), )
SUCCEED(cuGraphDestroy(CUgraph graph), )
SUCCEED(cuGraphExecDestroy(CUgraphExec executable), )
