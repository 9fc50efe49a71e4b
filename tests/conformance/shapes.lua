-- Prints a model with the inferred shape of each node's outputs.
io.write(require("moonfuse").load(arg[1]):text{shapes = true, max_elements = 8})
