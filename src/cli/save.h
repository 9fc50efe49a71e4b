/* Saving a model from a subcommand. */
#pragma once

#include "ir/graph.h"

/* As mf_onnx_save_file, with a progress bar on stderr if that is a terminal and the weights take a while. */
mf_status cli_save_model(mf_model *model, const char *path, mf_error *err);
