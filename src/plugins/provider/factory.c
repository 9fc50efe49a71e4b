/* The library's entry points, and the factory that makes a provider for each session. */
#include "plugins/onnxruntime/plugin.h"
#include "provider.h"

typedef struct {
  OrtEpFactory base; /* first, so that onnxruntime's pointer is one to the whole */
  const OrtApiBase *api_base;
  const OrtApi *api;
} factory;

#define CONSTANT(type, name, value)                                                                          \
  static type name(const OrtEpFactory *self) {                                                               \
    (void)self;                                                                                              \
    return value;                                                                                            \
  }
CONSTANT(const char *, name, PROVIDER_NAME)
CONSTANT(const char *, vendor, "moonfuse")
CONSTANT(uint32_t, vendor_id, 0)
CONSTANT(const char *, version, MF_VERSION)

/* With no allocator of its own, the provider shares the CPU provider's memory. */
static OrtStatus *list_devices(OrtEpFactory *base, const OrtHardwareDevice *const *hardware, size_t count,
                               OrtEpDevice **devices, size_t room, size_t *device_count) {
  const OrtApi *api = ((factory *)base)->api;
  *device_count = 0;
  for (size_t i = 0; i < count && room > 0; i++) {
    if (api->HardwareDevice_Type(hardware[i]) != OrtHardwareDeviceType_CPU) continue;
    TRY(api->GetEpApi()->CreateEpDevice(base, hardware[i], NULL, NULL, devices));
    *device_count = 1;
    break;
  }
  return NULL;
}

static OrtStatus *create_provider(OrtEpFactory *base, const OrtHardwareDevice *const *hardware,
                                  const OrtKeyValuePairs *const *metadata, size_t count,
                                  const OrtSessionOptions *options, const OrtLogger *logger, OrtEp **out) {
  (void)hardware, (void)metadata, (void)count;
  const factory *self = (factory *)base;
  return provider_new(self->api, self->api_base->GetVersionString(), options, logger, out);
}

static void release_provider(OrtEpFactory *base, OrtEp *ep) {
  (void)base;
  provider_free(ep);
}

/* onnxruntime calls this without asking whether it is there. */
static OrtStatus *create_no_data_transfer(OrtEpFactory *base, OrtDataTransferImpl **out) {
  (void)base;
  *out = NULL;
  return NULL;
}

/* The custom-op library's domain, without which onnxruntime refuses a model that holds moonfuse.SDPA. */
static OrtStatus *count_domains(OrtEpFactory *base, size_t *count) {
  (void)base;
  *count = 1;
  return NULL;
}

static OrtStatus *list_domains(OrtEpFactory *base, OrtCustomOpDomain **domains, size_t count) {
  const factory *self = (factory *)base;
  return count ? get_custom_op_domain(self->api_base, self->api, domains) : NULL;
}

MF_API OrtStatus *CreateEpFactories(const char *registered_name, const OrtApiBase *api_base,
                                    const OrtLogger *logger, OrtEpFactory **factories, size_t room,
                                    size_t *count) {
  (void)registered_name, (void)logger;
  *count = 0;
  const OrtApi *api = api_base->GetApi(API_VERSION);
  if (!api)
    return api_base->GetApi(1)->CreateStatus(ORT_FAIL, "moonfuse's provider needs onnxruntime 1.24 or newer");
  factory *self = room ? malloc(sizeof *self) : NULL;
  if (!self) return out_of_memory(api);
  *self = (factory){.base = {.ort_version_supported = API_VERSION,
                             .GetName = name,
                             .GetVendor = vendor,
                             .GetVendorId = vendor_id,
                             .GetVersion = version,
                             .GetSupportedDevices = list_devices,
                             .CreateEp = create_provider,
                             .ReleaseEp = release_provider,
                             .CreateDataTransfer = create_no_data_transfer,
                             .GetNumCustomOpDomains = count_domains,
                             .GetCustomOpDomains = list_domains},
                    .api_base = api_base,
                    .api = api};
  factories[(*count)++] = &self->base;
  return NULL;
}

MF_API OrtStatus *ReleaseEpFactory(OrtEpFactory *self) {
  free(self);
  return NULL;
}
