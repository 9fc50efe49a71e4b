/* Naming the files that people mistake for ONNX models. */
#include "onnx/messages.h"

#include "base/file.h"

#define MAGIC(offset, bytes) offset, bytes, sizeof(bytes) - 1

static const struct {
  size_t offset;
  const char *magic;
  size_t length;
  const char *format;
} signatures[] = {
    {MAGIC(0, "version https://git-lfs"), "a Git LFS pointer; fetch the file with `git lfs pull`"},
    {MAGIC(0, "/annex/objects/"), "a git-annex pointer; fetch the file with `git annex get`"},
    {MAGIC(0, "GGUF"), "a GGUF file"},
    {MAGIC(0, "PK\x03\x04"), "a zip archive, such as a PyTorch checkpoint or an .npz file"},
    {MAGIC(0, "\x80\x02"), "a Python pickle, such as a PyTorch checkpoint"},
    {MAGIC(0, "\x80\x03"), "a Python pickle"},
    {MAGIC(0, "\x80\x04"), "a Python pickle"},
    {MAGIC(0, "\x80\x05"), "a Python pickle"},
    {MAGIC(0, "\x93NUMPY"), "a NumPy .npy array"},
    {MAGIC(0, "\x89HDF"), "an HDF5 file, such as a Keras model"},
    {MAGIC(0, "\x1f\x8b"), "a gzip archive"},
    {MAGIC(0, "\x28\xb5\x2f\xfd"), "a Zstandard archive"},
    {MAGIC(4, "ORTM"), "a model in onnxruntime's ORT format"},
    {MAGIC(4, "TFL3"), "a TensorFlow Lite (TFLite) model"},
    {MAGIC(4, "\0\0\0\0{"), "a safetensors file"},
    {MAGIC(257, "ustar"), "a tar archive"},
};

static const char *text_format(const char *text, size_t size) {
  for (size_t i = 0; i < size; i++)
    if ((unsigned char)text[i] < ' ' && !(text[i] >= '\t' && text[i] <= '\r')) return NULL;
  if (memmem(text, size, "<html", 5) || memmem(text, size, "<HTML", 5) || memmem(text, size, "<!", 2))
    return "an HTML page; the download may have failed";
  size_t start = mf_bom_length(text, size);
  if (start < size && text[start] == '{') return "a JSON file";
  return "a text file; if it is a text graph, end its name in .onnxtxt";
}

const char *mf_foreign_format(const unsigned char *head, size_t size) {
  for (int i = 0; i < MF_COUNT(signatures); i++)
    if (size >= signatures[i].offset + signatures[i].length &&
        memcmp(head + signatures[i].offset, signatures[i].magic, signatures[i].length) == 0)
      return signatures[i].format;
  return size ? text_format((const char *)head, size) : NULL;
}
