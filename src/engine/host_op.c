#include "engine/host_op.h"

#include "base/isolate.h"
#include "engine/signature.h"
#include "ops/core/define.h"

#include <math.h>
#include <string.h>

typedef struct {
  mf_op entry; /* first, so that a node's op leads back here */
  mf_signature signature;
  int attribute_count;
  mf_status (*kernel)(const mf_host_call *call, mf_error *err);
  void *context;
} host_entry;

static const host_entry *entry_of(const mf_node *node) { return (const host_entry *)node->op; }

/* ---- Shapes ---- */

/* How many axes "..." stands for, or -1 if the inputs' ranks do not fit the signature. */
static int leading_rank(const mf_shape_call *call, const mf_signature *signature) {
  int leading = -1;
  for (int i = 0; i < signature->input_count; i++) {
    const mf_port *port = &signature->inputs[i];
    int spare = call->in[i]->rank - port->rank;
    if (port->has_leading && leading < 0) leading = spare;
    if (spare < 0 || spare != (port->has_leading ? leading : 0)) return -1;
  }
  return leading < 0 ? 0 : leading;
}

static int port_rank(const mf_port *port, int leading) {
  return port->rank + (port->has_leading ? leading : 0);
}

static void label_port(const mf_port *port, int leading, mf_axis *axes) {
  int first = port_rank(port, leading) - port->rank;
  mf_axes_run(axes, first, 0, MF_AXIS_SAME);
  for (int i = 0; i < port->rank; i++) {
    int name = port->axes[i].name;
    axes[first + i] = (mf_axis){name == MF_AXIS_NONE ? name : leading + name, MF_AXIS_SAME};
  }
}

static bool host_axes(const mf_shape_call *call, mf_axis_map *map) {
  const mf_signature *signature = &entry_of(call->node)->signature;
  int leading = leading_rank(call, signature);
  if (leading < 0) return false;
  mf_axes_labels(map, leading + signature->name_count);
  for (int i = 0; i < signature->input_count; i++) label_port(&signature->inputs[i], leading, map->inputs[i]);
  for (int i = 0; i < signature->output_count; i++) {
    map->output_ranks[i] = port_rank(&signature->outputs[i], leading);
    if (map->output_ranks[i] > MF_MAX_RANK) return false;
    label_port(&signature->outputs[i], leading, map->outputs[i]);
  }
  return true;
}

static mf_status host_types(mf_shape_call *call, const mf_signature *signature) {
  mf_type shared = MF_UNDEFINED;
  for (int i = 0; i < signature->input_count; i++) {
    mf_type given = call->in[i]->type, wanted = signature->inputs[i].type;
    if (!wanted) wanted = shared = shared ? shared : given;
    if (given && given != wanted)
      return mf_refuse(call, "input %d is %s, but must be %s", i, mf_type_name(given), mf_type_name(wanted));
  }
  for (int i = 0; i < signature->output_count; i++)
    call->out[i].type = signature->outputs[i].type ? signature->outputs[i].type : shared;
  return MF_OK;
}

static mf_status host_shape(mf_shape_call *call) {
  const mf_signature *signature = &entry_of(call->node)->signature;
  MF_TRY(host_types(call, signature));
  if (!mf_ranks_known(call)) return MF_OK;
  if (leading_rank(call, signature) < 0)
    return mf_refuse(call, "the inputs' ranks do not fit the op's signature");
  MF_TRY(mf_shape_from_axes(call));

  /* An axis map cannot state the axes that are numbers. */
  for (int i = 0; i < signature->input_count; i++) {
    const mf_port *port = &signature->inputs[i];
    const mf_dim *dims = call->in[i]->dims + call->in[i]->rank - port->rank;
    for (int axis = 0; axis < port->rank; axis++)
      if (port->axes[axis].name == MF_AXIS_NONE)
        MF_TRY(mf_require_equal(call, dims[axis], mf_dim_of(port->axes[axis].size),
                                "a size and the signature's"));
  }
  for (int i = 0; i < signature->output_count; i++) {
    const mf_port *port = &signature->outputs[i];
    mf_shape *shape = &call->out[i];
    for (int axis = 0; shape->rank >= port->rank && axis < port->rank; axis++)
      if (port->axes[axis].name == MF_AXIS_NONE)
        shape->dims[shape->rank - port->rank + axis] = mf_dim_of(port->axes[axis].size);
  }
  return MF_OK;
}

/* ---- Running ---- */

/* Row-major, aligned and of the model's own type, which in a session it nearly always is already. */
static mf_status give_input(const mf_eval_call *call, int index, mf_tensor *out) {
  MF_TRY(mf_tensor_as(call->arena, &call->in[index], call->shape->in[index]->type, out, call->err));
  if (mf_tensor_is_aligned(out)) return MF_OK;
  out->data = mf_arena_copy(call->arena, out->data, mf_tensor_bytes(out), 1);
  return out->data ? MF_OK : mf_fail_memory(call->err);
}

/* The kernel writes all of its outputs, those that the node does not use too. */
static mf_status give_output(const mf_eval_call *call, int index, mf_tensor *out) {
  const mf_shape *shape = &call->shape->out[index];
  if (call->out[index].type) {
    call->out[index].type = shape->type;
    MF_TRY(mf_eval_allocate(call, index));
    *out = call->out[index];
    return MF_OK;
  }
  int64_t sizes[MF_MAX_RANK];
  for (int axis = 0; axis < shape->rank; axis++) sizes[axis] = shape->dims[axis].constant;
  return mf_tensor_new(call->arena, shape->type, shape->rank, sizes, out, call->err);
}

typedef struct {
  mf_status (*kernel)(const mf_host_call *call, mf_error *err);
  mf_host_call arguments;
  mf_status status;
  mf_error err;
} kernel_call;

static void call_kernel(void *data) {
  kernel_call *call = data;
  call->status = call->kernel(&call->arguments, &call->err);
}

static mf_status host_eval(mf_eval_call *call) {
  const host_entry *op = entry_of(call->node);
  mf_tensor inputs[MF_MAP_PORTS], outputs[MF_MAP_PORTS];
  for (int i = 0; i < op->signature.input_count; i++) MF_TRY(give_input(call, i, &inputs[i]));
  for (int i = 0; i < op->signature.output_count; i++) MF_TRY(give_output(call, i, &outputs[i]));
  double *attributes = MF_NEW(call->arena, double, op->attribute_count);
  if (!attributes) return mf_fail_memory(call->err);
  for (int i = 0; i < op->attribute_count; i++) {
    const mf_attr *attr = mf_node_attr(call->node, op->entry.attrs[i].value.name);
    attributes[i] = attr->kind == MF_ATTR_INT ? (double)attr->i : attr->f;
  }

  kernel_call made = {
      op->kernel, {inputs, outputs, attributes, op->context}, .err.message = "the host's kernel failed"};
  mf_call_host(call_kernel, &made);
  return made.status == MF_OK ? MF_OK : mf_fail(call->err, made.status, "%s", made.err.message);
}

/* ---- Defining ---- */

static mf_status define_attributes(mf_arena *arena, const mf_host_op *op, mf_op *entry, mf_error *err) {
  if (op->attribute_count < 0 || (op->attribute_count && !op->attributes))
    return mf_fail(err, MF_EINVAL, "attribute_count is %d, but there is no such list", op->attribute_count);
  mf_attr_spec *specs = MF_NEW(arena, mf_attr_spec, op->attribute_count + 1);
  if (!specs) return mf_fail_memory(err);
  entry->attrs = specs;
  for (int i = 0; i < op->attribute_count; i++) {
    const mf_host_attribute *given = &op->attributes[i];
    if (!given->name || mf_op_attr(entry, given->name))
      return mf_fail(err, MF_EINVAL, "attribute %d needs a name of its own", i);
    const char *name = mf_arena_string(arena, given->name);
    if (!name) return mf_fail_memory(err);
    specs[i] = given->is_integer ? (mf_attr_spec)MF_INT_ATTR(name, llround(given->default_value))
                                 : (mf_attr_spec)MF_FLOAT_ATTR(name, (float)given->default_value);
  }
  return MF_OK;
}

static mf_status define(mf_arena *arena, const mf_host_op *op, const mf_host_ops *earlier, host_entry *out,
                        mf_error *err) {
  if (!op->domain || !op->name || !op->signature || !op->kernel)
    return mf_fail(err, MF_EINVAL, "it needs a domain, a name, a signature and a kernel");
  if (!*op->domain || strcmp(op->domain, "ai.onnx") == 0 || strcmp(op->domain, MF_DOMAIN_FUSED) == 0)
    return mf_fail(err, MF_EINVAL, "it needs a domain of the host's own, not \"%s\"", op->domain);
  if (mf_op_find(earlier, op->domain, op->name, MF_NEWEST_OPSET))
    return mf_fail(err, MF_EINVAL, "%s has that op already", op->domain);
  if (mf_signature_parse(op->signature, &out->signature, err) != MF_OK)
    return mf_error_prefix(err, "signature");

  int inputs = out->signature.input_count, outputs = out->signature.output_count;
  out->entry = (mf_op){MF_DOMAIN_OP(mf_arena_string(arena, op->domain), mf_arena_string(arena, op->name), 1,
                                    inputs, inputs, 1, outputs),
                       .flags = MF_OP_OWN_TYPES, .shape = host_shape, .axes = host_axes, .eval = host_eval};
  if (!out->entry.domain || !out->entry.name) return mf_fail_memory(err);
  out->attribute_count = op->attribute_count;
  out->kernel = op->kernel;
  out->context = op->context;
  return define_attributes(arena, op, &out->entry, err);
}

mf_status mf_host_ops_define(mf_arena *arena, const mf_host_op *ops, int count, mf_host_ops *out,
                             mf_error *err) {
  if (count < 0 || (count && !ops))
    return mf_fail(err, MF_EINVAL, "op_count is %d, but there is no such list of ops", count);
  host_entry *entries = MF_NEW(arena, host_entry, count);
  const mf_op **list = MF_NEW(arena, const mf_op *, count);
  if (!entries || !list) return mf_fail_memory(err);
  *out = (mf_host_ops){list, 0};
  for (int i = 0; i < count; i++) {
    if (define(arena, &ops[i], out, &entries[i], err) != MF_OK)
      return mf_error_prefix(err, "host op %s", ops[i].name ? ops[i].name : "with no name");
    list[out->count++] = &entries[i].entry;
  }
  return MF_OK;
}
