/* Constants and type annotations, from messages to the IR. */
#include "onnx/import.h"
#include "onnx/tensor_data.h"

static mf_type known_type(int32_t number) {
  return number == MF_STRING || mf_type_bits(number) ? (mf_type)number : MF_UNDEFINED;
}

static mf_status check_tensor(void *context, Mf__Tensor **tensor, mf_error *err) {
  mf_model *model = context;
  mf_source *source = model->origin;
  if (mf_stored_check(*tensor, &source->externals, &model->arena, err) == MF_OK) return MF_OK;
  source->culprit = *tensor;
  const char *name = mf_pb_text((*tensor)->name);
  return *name ? mf_error_prefix(err, "tensor \"%s\"", name)
               : mf_error_prefix(err, "a tensor without a name");
}

mf_status mf_import_tensors(mf_model *model, mf_error *err) {
  mf_source *source = model->origin;
  return mf_pb_each_tensor(&model->arena, &source->message, check_tensor, model, err);
}

typedef struct {
  mf_constant constant;
  const mf_externals *externals;
} stored_constant;

static mf_status gather_external(const mf_constant *constant, size_t offset, size_t size, size_t stride,
                                 size_t count, void *to, mf_error *err) {
  mf_extent whole;
  MF_TRY(mf_externals_find(((const stored_constant *)constant)->externals, constant->origin, &whole, err));
  return mf_extent_gather((mf_extent){whole.file, whole.offset + offset, size}, stride, count, to, err);
}

/* The file has the tensor as a list of numbers, which need decoding. */
static mf_status stream_list(const mf_constant *constant, mf_sink sink, mf_error *err) {
  mf_arena scratch = {0};
  ProtobufCBinaryData raw;
  mf_status status = mf_stored_read(constant->origin, NULL, &scratch, &raw, err);
  if (status == MF_OK) status = sink.take(sink.context, raw.data, raw.len, err);
  mf_arena_free(&scratch);
  return status;
}

/* The model is a copy of one that has yet to compute the tensor. */
static mf_status stream_computed(const mf_constant *constant, mf_sink sink, mf_error *err) {
  return mf_constant_stream(mf_computed_by(constant->origin), sink, err);
}

mf_constant *mf_import_constant(mf_model *model, const Mf__Tensor *tensor) {
  static const mf_constant_source external = {.gather = gather_external}, list = {.stream = stream_list},
                                  computed = {.stream = stream_computed};
  static const int64_t no_dims[1];
  const mf_constant *original = mf_computed_by(tensor);
  if (original && original->source->keep) return (mf_constant *)original;
  stored_constant *stored = MF_NEW(&model->arena, stored_constant, 1);
  if (!stored) return NULL;
  stored->externals = &((mf_source *)model->origin)->externals;
  stored->constant = (mf_constant){.type = known_type(tensor->type),
                                   .rank = (int)tensor->n_dims,
                                   .shape = tensor->n_dims ? tensor->dims : no_dims,
                                   .data = mf_stored_view(tensor),
                                   .arena = &model->arena,
                                   .origin = (void *)tensor};
  if (!stored->constant.data && mf_type_bits(tensor->type))
    stored->constant.source = mf_is_external(tensor) ? &external : mf_computed_by(tensor) ? &computed : &list;
  return &stored->constant;
}

/* It has the type and shape of the dense tensor, and values that cannot be read. */
mf_constant *mf_import_sparse_constant(mf_model *model, const Mf__SparseTensor *sparse) {
  mf_constant *constant = MF_NEW(&model->arena, mf_constant, 1);
  if (constant)
    *constant = (mf_constant){.type = known_type(sparse->values->type),
                              .rank = (int)sparse->n_dims,
                              .shape = sparse->dims,
                              .origin = (void *)sparse};
  return constant;
}

static mf_dim import_dim(mf_sizes *sizes, const Mf__Dim *dim) {
  if (dim->has_size) return dim->size >= 0 ? mf_dim_of(dim->size) : mf_dim_unknown();
  return mf_dim_as_declared(sizes, dim->name);
}

/* The first annotation that gives a type counts. */
bool mf_import_annotation(mf_value *value, const Mf__ValueInfo *info) {
  if (value->declared) return true;
  value->origin = info;
  const Mf__TensorType *tensor = info->type ? info->type->tensor : NULL;
  if (!tensor) return true;
  mf_model *model = value->graph->model;
  int rank = tensor->shape && tensor->shape->n_dims <= MF_MAX_RANK ? (int)tensor->shape->n_dims : -1;
  mf_facts *facts = MF_NEW(&model->arena, mf_facts, 1);
  mf_dim *dims = MF_NEW(&model->arena, mf_dim, rank > 0 ? rank : 0);
  if (!facts || !dims) return false;
  for (int axis = 0; axis < rank; axis++) dims[axis] = import_dim(model->sizes, tensor->shape->dims[axis]);
  *facts = (mf_facts){.type = known_type(tensor->element), .rank = rank, .dims = dims};
  value->declared = facts;
  return true;
}
