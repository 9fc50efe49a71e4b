-- An example cannot hold an op in an old form: tests/conformance/test_promise.py has those.
example.upgrade_old_forms {
  name = "every op is known",
  before = '<opset_import: ["" : 9]> g (float[N] x) => (y) { y = Relu(x) }',
}
