// A stand-in for NVIDIA's libnvidia-ml.so.1, built against the real nvml.h. Its GPUs are:
//   0 answers everything, is power-capped, and runs STAND_IN_PID and a process that has ended
//   1 supports almost nothing       2 is split by MIG       3 is lost
// -DDRIVER=440, 535 or 580 chooses the functions that such a driver has.
#define NVML_NO_UNVERSIONED_FUNC_DEFS
#include <nvml.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

enum { healthy, sparse, split, lost, first_instance, second_instance };
#define MIB (1ULL << 20)

static int which(nvmlDevice_t device) { return (int)(intptr_t)device - 1; }
static nvmlDevice_t handle(int number) { return (nvmlDevice_t)(intptr_t)(number + 1); }

static unsigned setting(const char* name, unsigned usual) {
  return getenv(name) ? (unsigned)atoi(getenv(name)) : usual;
}

static nvmlReturn_t answers(nvmlDevice_t device, int supported) {
  if (which(device) == lost) return NVML_ERROR_GPU_IS_LOST;
  return supported ? NVML_SUCCESS : NVML_ERROR_NOT_SUPPORTED;
}

static nvmlReturn_t give(nvmlDevice_t device, int supported, unsigned* place, unsigned value) {
  if (answers(device, supported) == NVML_SUCCESS) *place = value;
  return answers(device, supported);
}

nvmlReturn_t nvmlInit_v2(void) {
  return setting("STAND_IN_NO_DRIVER", 0) ? NVML_ERROR_DRIVER_NOT_LOADED : NVML_SUCCESS;
}
nvmlReturn_t nvmlInitWithFlags(unsigned flags) {
  return flags ? NVML_ERROR_UNKNOWN : nvmlInit_v2();
}
nvmlReturn_t nvmlShutdown(void) { return NVML_SUCCESS; }

const char* nvmlErrorString(nvmlReturn_t result) {
  if (result == NVML_ERROR_GPU_IS_LOST) return "GPU is lost";
  return result == NVML_ERROR_DRIVER_NOT_LOADED ? "Driver Not Loaded" : "Unknown Error";
}

nvmlReturn_t nvmlSystemGetDriverVersion(char* version, unsigned length) {
  // A failing driver blocks its callers.
  while (getenv("STAND_IN_HANG") && access(getenv("STAND_IN_HANG"), F_OK) == 0) usleep(20000);
  snprintf(version, length, "%d.54.03", DRIVER);
  return NVML_SUCCESS;
}

nvmlReturn_t nvmlDeviceGetCount_v2(unsigned* count) {
  *count = setting("STAND_IN_GPUS", 4);
  return NVML_SUCCESS;
}

nvmlReturn_t nvmlDeviceGetHandleByIndex_v2(unsigned index, nvmlDevice_t* device) {
  *device = handle(index > lost ? healthy : (int)index);
  return NVML_SUCCESS;
}

nvmlReturn_t nvmlDeviceGetIndex(nvmlDevice_t device, unsigned* index) {
  return give(device, 1, index, (unsigned)which(device));
}

nvmlReturn_t nvmlDeviceGetName(nvmlDevice_t device, char* name, unsigned length) {
  const char* names[] = {"NVIDIA H100 80GB HBM3",   "GeForce GTX 750",
                         "NVIDIA A100-SXM4-40GB",   "",
                         "NVIDIA A100 MIG 3g.20gb", "NVIDIA A100 MIG 1g.5gb"};
  snprintf(name, length, "%s", names[which(device)]);
  return answers(device, 1);
}

nvmlReturn_t nvmlDeviceGetUUID(nvmlDevice_t device, char* uuid, unsigned length) {
  snprintf(uuid, length, "%s-0000000%d-1111-2222-3333-444444444444",
           which(device) > lost ? "MIG" : "GPU", which(device));
  return answers(device, 1);
}

static const unsigned long long total_mib[] = {81559, 1024, 40960, 0, 20096, 4864};
static const unsigned long long used_mib[] = {61000, 0, 9100, 0, 9000, 100};

nvmlReturn_t nvmlDeviceGetMemoryInfo(nvmlDevice_t device, nvmlMemory_t* memory) {
  memory->total = total_mib[which(device)] * MIB;
  memory->used = used_mib[which(device)] * MIB + (DRIVER > 510 ? 300 * MIB : 0);
  memory->free = memory->total - memory->used;
  return answers(device, 1);
}

nvmlReturn_t nvmlDeviceGetTemperature(nvmlDevice_t device, nvmlTemperatureSensors_t sensor,
                                      unsigned* celsius) {
  return give(device, sensor == NVML_TEMPERATURE_GPU, celsius, 71 - 20 * (unsigned)which(device));
}

nvmlReturn_t nvmlDeviceGetUtilizationRates(nvmlDevice_t device, nvmlUtilization_t* rates) {
  rates->memory = 40;
  return give(device, which(device) == healthy, &rates->gpu, 97);
}

nvmlReturn_t nvmlDeviceGetEncoderUtilization(nvmlDevice_t device, unsigned* use, unsigned* period) {
  *period = 167000;
  return give(device, which(device) == healthy, use, 0);
}

nvmlReturn_t nvmlDeviceGetDecoderUtilization(nvmlDevice_t device, unsigned* use, unsigned* period) {
  *period = 167000;
  return give(device, which(device) == healthy, use, 62);
}

nvmlReturn_t nvmlDeviceGetFanSpeed(nvmlDevice_t device, unsigned* speed) {
  return give(device, which(device) == sparse, speed, 35);
}

nvmlReturn_t nvmlDeviceGetPowerUsage(nvmlDevice_t device, unsigned* milliwatts) {
  return give(device, which(device) != sparse, milliwatts, which(device) ? 88400 : 499900);
}

nvmlReturn_t nvmlDeviceGetEnforcedPowerLimit(nvmlDevice_t device, unsigned* milliwatts) {
  return give(device, which(device) != sparse, milliwatts, which(device) ? 400000 : 500000);
}

// The counter grows by 500 J at each query, so that a test need not measure time.
nvmlReturn_t nvmlDeviceGetTotalEnergyConsumption(nvmlDevice_t device, unsigned long long* energy) {
  static unsigned long long millijoules = 1ULL << 40;
  if (which(device) == healthy) *energy = millijoules += 500000;
  return answers(device, which(device) == healthy);
}

nvmlReturn_t nvmlDeviceGetClockInfo(nvmlDevice_t device, nvmlClockType_t type, unsigned* clock) {
  const unsigned others = type == NVML_CLOCK_MEM ? 2619 : 1;
  return give(device, which(device) != sparse, clock, type == NVML_CLOCK_SM ? 1410 : others);
}

nvmlReturn_t nvmlDeviceGetCurrentClocksThrottleReasons(nvmlDevice_t device,
                                                       unsigned long long* reasons) {
  *reasons =
      which(device) == healthy ? nvmlClocksEventReasonSwPowerCap : nvmlClocksEventReasonGpuIdle;
  return answers(device, which(device) != sparse);
}

/// Fills records of `size` bytes, which all begin as the first version's does.
static nvmlReturn_t list(nvmlDevice_t device, int graphics, unsigned* count, void* records,
                         size_t size) {
  if (which(device) == split) return NVML_ERROR_NO_PERMISSION;
  if (which(device) == sparse || which(device) == lost) return answers(device, 0);
  const unsigned needed = which(device) == healthy && !graphics ? setting("STAND_IN_PROCESSES", 2)
                                                                : which(device) != second_instance;
  const unsigned room = *count;
  *count = needed;
  if (room < needed) return NVML_ERROR_INSUFFICIENT_SIZE;
  for (unsigned i = 0; i < needed; ++i) {
    nvmlProcessInfo_v1_t* record = (nvmlProcessInfo_v1_t*)((char*)records + i * size);
    record->pid = i == 0 ? setting("STAND_IN_PID", 1) : 5000000 + i;
    record->usedGpuMemory =
        i == 0 ? used_mib[which(device)] * MIB : (unsigned long long)NVML_VALUE_NOT_AVAILABLE;
  }
  return NVML_SUCCESS;
}

#if DRIVER == 440
nvmlReturn_t nvmlDeviceGetComputeRunningProcesses(nvmlDevice_t device, unsigned* count,
                                                  nvmlProcessInfo_v1_t* records) {
  return list(device, 0, count, records, sizeof *records);
}
#else
static const size_t record_size = sizeof(nvmlProcessInfo_t) + (DRIVER == 535 ? 8 : 0);

nvmlReturn_t nvmlDeviceGetComputeRunningProcesses_v3(nvmlDevice_t device, unsigned* count,
                                                     nvmlProcessInfo_t* records) {
  return list(device, 0, count, records, record_size);
}

nvmlReturn_t nvmlDeviceGetGraphicsRunningProcesses_v3(nvmlDevice_t device, unsigned* count,
                                                      nvmlProcessInfo_t* records) {
  return list(device, 1, count, records, record_size);
}

nvmlReturn_t nvmlDeviceGetMemoryInfo_v2(nvmlDevice_t device, nvmlMemory_v2_t* memory) {
  if (memory->version != nvmlMemory_v2) return NVML_ERROR_ARGUMENT_VERSION_MISMATCH;
  memory->total = total_mib[which(device)] * MIB;
  memory->reserved = 300 * MIB;
  memory->used = used_mib[which(device)] * MIB;
  memory->free = memory->total - memory->reserved - memory->used;
  return answers(device, 1);
}

nvmlReturn_t nvmlDeviceGetConfComputeMemSizeInfo(nvmlDevice_t device,
                                                 nvmlConfComputeMemSizeInfo_t* sizes) {
  return answers(device, sizes == NULL);
}

nvmlReturn_t nvmlDeviceGetMigMode(nvmlDevice_t device, unsigned* current, unsigned* pending) {
  *pending = NVML_DEVICE_MIG_DISABLE;
  return give(device, which(device) != sparse, current,
              which(device) == split ? NVML_DEVICE_MIG_ENABLE : NVML_DEVICE_MIG_DISABLE);
}

nvmlReturn_t nvmlDeviceGetMaxMigDeviceCount(nvmlDevice_t device, unsigned* count) {
  return give(device, 1, count, 7);
}

nvmlReturn_t nvmlDeviceGetMigDeviceHandleByIndex(nvmlDevice_t device, unsigned slot,
                                                 nvmlDevice_t* instance) {
  if (which(device) != split || (slot != 0 && slot != 4)) return NVML_ERROR_NOT_FOUND;
  *instance = handle(slot == 0 ? first_instance : second_instance);
  return NVML_SUCCESS;
}
#endif

#if DRIVER == 580
nvmlReturn_t nvmlDeviceGetRunningProcessDetailList(nvmlDevice_t device,
                                                   nvmlProcessDetailList_t* details) {
  return answers(device, details == NULL);
}

nvmlReturn_t nvmlDeviceGetTemperatureV(nvmlDevice_t device, nvmlTemperature_t* reading) {
  if (reading->version != nvmlTemperature_v1) abort();
  return nvmlDeviceGetTemperature(device, reading->sensorType, (unsigned*)&reading->temperature);
}

nvmlReturn_t nvmlDeviceGetCurrentClocksEventReasons(nvmlDevice_t device,
                                                    unsigned long long* reasons) {
  return nvmlDeviceGetCurrentClocksThrottleReasons(device, reasons);
}
#endif

// GPU 0 has old corrected errors, half its PCIe lanes, and one of its three NVLinks down.
nvmlReturn_t nvmlDeviceGetEccMode(nvmlDevice_t device, nvmlEnableState_t* now,
                                  nvmlEnableState_t* later) {
  *later = NVML_FEATURE_DISABLED;
  return give(device, which(device) == healthy, (unsigned*)now, NVML_FEATURE_ENABLED);
}

nvmlReturn_t nvmlDeviceGetTotalEccErrors(nvmlDevice_t device, nvmlMemoryErrorType_t type,
                                         nvmlEccCounterType_t counter, unsigned long long* count) {
  *count = type == NVML_MEMORY_ERROR_TYPE_CORRECTED ? 7 : setting("STAND_IN_UNCORRECTED", 0);
  return answers(device, which(device) == healthy && counter == NVML_VOLATILE_ECC);
}

#if DRIVER == 440
nvmlReturn_t nvmlDeviceGetRetiredPagesPendingStatus(nvmlDevice_t device,
                                                    nvmlEnableState_t* pending) {
  return give(device, which(device) == healthy, (unsigned*)pending, NVML_FEATURE_ENABLED);
}
#else
nvmlReturn_t nvmlDeviceGetRemappedRows(nvmlDevice_t device, unsigned* corrected,
                                       unsigned* uncorrected, unsigned* pending, unsigned* failed) {
  *corrected = 2;
  *uncorrected = 1;
  *pending = 0;
  return give(device, which(device) == healthy, failed, setting("STAND_IN_REMAP_FAILED", 0));
}
#endif

nvmlReturn_t nvmlDeviceGetCurrPcieLinkWidth(nvmlDevice_t device, unsigned* lanes) {
  return give(device, which(device) == healthy, lanes, 8);
}

nvmlReturn_t nvmlDeviceGetMaxPcieLinkWidth(nvmlDevice_t device, unsigned* lanes) {
  return give(device, which(device) == healthy, lanes, 16);
}

nvmlReturn_t nvmlDeviceGetPcieReplayCounter(nvmlDevice_t device, unsigned* replays) {
  return give(device, which(device) == healthy, replays, 5);
}

nvmlReturn_t nvmlDeviceGetNvLinkState(nvmlDevice_t device, unsigned link,
                                      nvmlEnableState_t* state) {
  return give(device, which(device) == healthy && link < 3, (unsigned*)state,
              link == 1 ? NVML_FEATURE_DISABLED : NVML_FEATURE_ENABLED);
}

nvmlReturn_t nvmlDeviceGetNvLinkErrorCounter(nvmlDevice_t device, unsigned link,
                                             nvmlNvLinkErrorCounter_t counter,
                                             unsigned long long* count) {
  *count = counter == NVML_NVLINK_ERROR_DL_CRC_DATA ? 4 : 0;
  return answers(device, which(device) == healthy && link < 3);
}
