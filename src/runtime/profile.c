/* Reading onnxruntime's profile: a list of events in JSON, in which a run's nodes come before its
 * "model_run". */
#include "moonfuse/support.h"
#include "ops/core/op.h"
#include "runtime/runtime.h"

#include <jansson.h>
#include <math.h>
#include <string.h>

static const char KERNEL_TIME[] = "_kernel_time";

typedef struct {
  int index;      /* in the profile */
  double seconds; /* so far in this run; a node in a loop has many events */
} running_total;

static const char *text_of(const json_t *object, const char *key) {
  const char *text = json_string_value(json_object_get(object, key));
  return text ? text : "";
}

static void read_events(json_t *events, mf_arena *arena, mf_profile *out) {
  MF_VEC(running_total *) totals = {0};
  mf_map by_name = {0};
  size_t index;
  json_t *event;
  json_array_foreach(events, index, event) {
    const char *name = text_of(event, "name"), *op = text_of(json_object_get(event, "args"), "op_name");
    if (strcmp(name, "model_run") == 0)
      MF_EACH (total, &totals) {
        double *least = &out->items[(*total)->index].seconds;
        *least = fmin(*least, (*total)->seconds);
        (*total)->seconds = 0;
      }
    /* The time of an If, a Loop or a Scan is that of its body's nodes, which are listed too. */
    const mf_op *record = mf_op_find(NULL, "", op, MF_NEWEST_OPSET);
    if (!mf_path_ends_with(name, KERNEL_TIME) || (record && record->flags & MF_OP_CONTROL)) continue;
    int length = (int)(strlen(name) - strlen(KERNEL_TIME));
    void **slot = mf_map_slot(&by_name, arena, name, (size_t)length);
    if (slot && !*slot) {
      *slot = mf_arena_copy(arena, &(running_total){.index = out->count}, 1, sizeof(running_total));
      (void)MF_PUSH(arena, &totals, *slot);
      (void)MF_PUSH(arena, out,
                    (mf_profiled_node){mf_arena_printf(arena, "%.*s", length, name),
                                       mf_arena_string(arena, op), INFINITY});
    }
    if (arena->failed) return;
    ((running_total *)*slot)->seconds += 1e-6 * json_number_value(json_object_get(event, "dur"));
  }
  MF_EACH (node, out)
    if (isinf(node->seconds)) node->seconds = 0; /* the profiler ran out of room before the run ended */
}

mf_status mf_read_profile(const char *path, mf_arena *arena, mf_profile *out, mf_error *err) {
  json_error_t cause;
  json_t *events = json_load_file(path, 0, &cause);
  if (!events) return mf_fail(err, MF_EIO, "cannot read onnxruntime's profile: %s", cause.text);
  *out = (mf_profile){0};
  read_events(events, arena, out);
  json_decref(events);
  return arena->failed ? mf_fail_memory(err) : MF_OK;
}
