// A stand-in for libze_loader.so.1, built against the real zes_api.h. Its GPUs are:
//   0 has two tiles and answers everything       1 lets no user read anything       2 is lost
// With -DHAS_ZES_INIT it starts as loaders have since 1.9.
#include <level_zero/zes_api.h>
#include <stdlib.h>
#include <string.h>

enum { healthy, closed, lost };

// A handle is a device times 100, plus a part of it, plus 1.
static int device_of(const void* handle) { return (int)(((intptr_t)handle - 1) / 100); }
static int part_of(const void* handle) { return (int)(((intptr_t)handle - 1) % 100); }

static ze_result_t answers(const void* handle) {
  if (device_of(handle) == lost) return ZE_RESULT_ERROR_DEVICE_LOST;
  return device_of(handle) == closed ? ZE_RESULT_ERROR_INSUFFICIENT_PERMISSIONS : ZE_RESULT_SUCCESS;
}

static ze_result_t list(intptr_t first, intptr_t step, uint32_t all, uint32_t* count,
                        void* handles) {
  if (*count == 0 || *count > all) *count = all;
  for (uint32_t i = 0; handles != NULL && i < *count; ++i)
    ((void**)handles)[i] = (void*)(first + step * i);
  return ZE_RESULT_SUCCESS;
}

/// Clears a record as a driver does, which shows if the caller's is too short.
static void begin(void* record, size_t size, zes_structure_type_t type) {
  zes_base_properties_t* base = record;
  if (base->stype != type || base->pNext != NULL) abort();
  memset(base + 1, 0, size - sizeof *base);
}

#ifdef HAS_ZES_INIT
ze_result_t zesInit(uint32_t flags) {
  return flags ? ZE_RESULT_ERROR_INVALID_ENUMERATION : ZE_RESULT_SUCCESS;
}
ze_result_t zesDriverGet(uint32_t* count, zes_driver_handle_t* drivers) {
  return list(1, 1, 1, count, drivers);
}
ze_result_t zesDeviceGet(zes_driver_handle_t driver, uint32_t* count,
                         zes_device_handle_t* devices) {
  return list((intptr_t)driver, 100, 3, count, devices);
}
#else
ze_result_t zeInit(ze_init_flags_t flags) {
  return flags == ZE_INIT_FLAG_GPU_ONLY && getenv("ZES_ENABLE_SYSMAN")
             ? ZE_RESULT_SUCCESS
             : ZE_RESULT_ERROR_UNINITIALIZED;
}
ze_result_t zeDriverGet(uint32_t* count, ze_driver_handle_t* drivers) {
  return list(1, 1, 1, count, drivers);
}
ze_result_t zeDeviceGet(ze_driver_handle_t driver, uint32_t* count, ze_device_handle_t* devices) {
  return list((intptr_t)driver, 100, 3, count, devices);
}
#endif

ze_result_t zesDeviceGetProperties(zes_device_handle_t device,
                                   zes_device_properties_t* properties) {
  if (properties->core.stype != ZE_STRUCTURE_TYPE_DEVICE_PROPERTIES) abort();
  begin(properties, sizeof *properties, ZES_STRUCTURE_TYPE_DEVICE_PROPERTIES);
  properties->core.stype = ZE_STRUCTURE_TYPE_DEVICE_PROPERTIES;
  strcpy(properties->core.name, "Intel(R) Data Center GPU Max 1550");
  strcpy(properties->driverVersion, "1.3.27642");
  for (int i = 0; i < ZE_MAX_DEVICE_UUID_SIZE; ++i)
    properties->core.uuid.id[i] = (uint8_t)(i + 16 * device_of(device));
  return ZE_RESULT_SUCCESS;
}

// The card's domain comes between the tiles'.
ze_result_t zesDeviceEnumPowerDomains(zes_device_handle_t device, uint32_t* count,
                                      zes_pwr_handle_t* domains) {
  return list((intptr_t)device + 10, 1, 3, count, domains);
}

ze_result_t zesPowerGetProperties(zes_pwr_handle_t domain, zes_power_properties_t* properties) {
  begin(properties, sizeof *properties, ZES_STRUCTURE_TYPE_POWER_PROPERTIES);
  properties->onSubdevice = part_of(domain) != 11;
  return ZE_RESULT_SUCCESS;
}

/// Each query of a part seems to come one second after the one before.
static uint64_t microseconds(const void* handle) {
  static uint64_t clocks[300];
  return clocks[(intptr_t)handle - 1] += 1000000;
}

ze_result_t zesPowerGetEnergyCounter(zes_pwr_handle_t domain, zes_power_energy_counter_t* counter) {
  counter->timestamp = microseconds(domain);
  counter->energy = counter->timestamp * (part_of(domain) == 11 ? 450 : 200);
  return answers(domain);
}

ze_result_t zesPowerGetLimits(zes_pwr_handle_t domain, zes_power_sustained_limit_t* sustained,
                              zes_power_burst_limit_t* burst, zes_power_peak_limit_t* peak) {
  if (burst != NULL || peak != NULL) abort();
  *sustained = (zes_power_sustained_limit_t){1, 600000, 1000};
  return answers(domain);
}

ze_result_t zesDeviceEnumFrequencyDomains(zes_device_handle_t device, uint32_t* count,
                                          zes_freq_handle_t* domains) {
  return list((intptr_t)device + 20, 1, 3, count, domains);
}

ze_result_t zesFrequencyGetProperties(zes_freq_handle_t domain, zes_freq_properties_t* properties) {
  begin(properties, sizeof *properties, ZES_STRUCTURE_TYPE_FREQ_PROPERTIES);
  properties->type = part_of(domain) == 22 ? ZES_FREQ_DOMAIN_MEMORY : ZES_FREQ_DOMAIN_GPU;
  return ZE_RESULT_SUCCESS;
}

ze_result_t zesFrequencyGetState(zes_freq_handle_t domain, zes_freq_state_t* state) {
  const double megahertz[] = {1600, 900, -1};
  begin(state, sizeof *state, ZES_STRUCTURE_TYPE_FREQ_STATE);
  state->actual = megahertz[part_of(domain) - 20];
  state->throttleReasons = part_of(domain) == 21 ? ZES_FREQ_THROTTLE_REASON_FLAG_THERMAL_LIMIT : 0;
  return answers(domain);
}

ze_result_t zesDeviceEnumTemperatureSensors(zes_device_handle_t device, uint32_t* count,
                                            zes_temp_handle_t* sensors) {
  return list((intptr_t)device + 30, 1, 2, count, sensors);
}

ze_result_t zesTemperatureGetProperties(zes_temp_handle_t sensor,
                                        zes_temp_properties_t* properties) {
  begin(properties, sizeof *properties, ZES_STRUCTURE_TYPE_TEMP_PROPERTIES);
  properties->type = part_of(sensor) == 30 ? ZES_TEMP_SENSORS_GPU : ZES_TEMP_SENSORS_MEMORY;
  return ZE_RESULT_SUCCESS;
}

ze_result_t zesTemperatureGetState(zes_temp_handle_t sensor, double* celsius) {
  *celsius = part_of(sensor) == 30 ? 88 : 95;
  return answers(sensor);
}

ze_result_t zesDeviceEnumEngineGroups(zes_device_handle_t device, uint32_t* count,
                                      zes_engine_handle_t* groups) {
  return list((intptr_t)device + 40, 1, 3, count, groups);
}

ze_result_t zesEngineGetProperties(zes_engine_handle_t group, zes_engine_properties_t* properties) {
  begin(properties, sizeof *properties, ZES_STRUCTURE_TYPE_ENGINE_PROPERTIES);
  properties->type =
      part_of(group) == 40 ? ZES_ENGINE_GROUP_COPY_ALL : ZES_ENGINE_GROUP_COMPUTE_ALL;
  return ZE_RESULT_SUCCESS;
}

ze_result_t zesEngineGetActivity(zes_engine_handle_t group, zes_engine_stats_t* stats) {
  stats->timestamp = microseconds(group);
  stats->activeTime = stats->timestamp / 2 * (uint64_t)(part_of(group) - 40);
  return answers(group);
}

ze_result_t zesDeviceEnumMemoryModules(zes_device_handle_t device, uint32_t* count,
                                       zes_mem_handle_t* modules) {
  return list((intptr_t)device + 50, 1, 2, count, modules);
}

ze_result_t zesMemoryGetState(zes_mem_handle_t module, zes_mem_state_t* state) {
  begin(state, sizeof *state, ZES_STRUCTURE_TYPE_MEM_STATE);
  state->size = 64ULL << 30;
  state->free = 48ULL << 30;
  return answers(module);
}

ze_result_t zesDeviceProcessesGetState(zes_device_handle_t device, uint32_t* count,
                                       zes_process_state_t* processes) {
  for (uint32_t i = 0; processes != NULL && i < 2 && i < *count; ++i) {
    begin(&processes[i], sizeof *processes, ZES_STRUCTURE_TYPE_PROCESS_STATE);
    processes[i].processId = 5000000 + i;
    processes[i].memSize = (i + 1ULL) << 30;
  }
  *count = 2;
  return answers(device);
}
