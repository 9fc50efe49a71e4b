example.measure_shared_cache {
  target = "cpu",
  name = "a cache that grows",
  before = "g (float[1, 2, P, 8] past) => (y) { y = Shape(past) }",
}
