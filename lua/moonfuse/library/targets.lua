-- The built-in targets.

target.ort = {}
target.onnx = {}
target.moonfuse = {}
