/* The names of a saved model's data file.
 *
 * Two files cannot be replaced at once. So a data file is never replaced: the new one takes a name that is
 * free (OUT.data, OUT.1.data ...), the model that names it takes OUT's place in one step, and only then are
 * the data files of earlier saves removed. */
#pragma once

#include "onnx/import.h"

/* A path at which nothing exists. NULL without memory. */
const char *mf_free_data_path(mf_arena *arena, const char *model_path);

typedef MF_VEC(const char *) mf_paths;
/* The data files that earlier saves to this path have left. Ask before the model there is replaced. */
mf_paths mf_earlier_data_files(mf_arena *arena, const char *model_path);
/* Removes those that neither another model in the folder nor the model's source still needs. In doubt, or
 * after any failure, a file stays. */
void mf_remove_unneeded(mf_arena *arena, const mf_paths *files, const char *model_path,
                        const mf_source *source);
