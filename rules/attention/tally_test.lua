example.count_attention {name = "it only counts", before = "g (float[N, 4] x) => (y) { y = Softmax(x) }"}
