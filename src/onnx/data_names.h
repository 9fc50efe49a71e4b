/* The names of a saved model's data file.
 *
 * Two files cannot be replaced at once. So a data file is never replaced: the new one takes a name that is
 * free (OUT.data, OUT.1.data ...), the model that names it takes OUT's place in one step, and only then is
 * the replaced model's data file removed. */
#pragma once

#include "base/file.h"
#include "onnx/import.h"

/* Room for any name of a data file. */
size_t mf_data_path_size(const char *model_path);
/* Commits the data file under the first name that is free, and writes that to `path`. */
mf_status mf_commit_data_file(mf_output *data, const char *model_path, char *path, mf_error *err);

typedef MF_VEC(mf_data_file) mf_data_files;
/* The files with such names in which the model at this path has weights. Ask before it is replaced. */
mf_data_files mf_replaced_data_files(mf_arena *arena, const char *model_path);
/* Removes those that neither a model in the folder nor the saved model's source still needs. In doubt, or
 * after any failure, a file stays. */
void mf_remove_unneeded(mf_arena *arena, const mf_data_files *files, const char *model_path,
                        const mf_source *source);
