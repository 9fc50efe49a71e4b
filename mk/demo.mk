# `make demo` turns a text graph into an ONNX file, by a rewrite with no rules, and then fuses that.
.PHONY: demo
demo: $(BUILD)/demo/model.onnx
	@echo; echo "$$ $(BUILD)/moonfuse rewrite $< -o $(<D)/fused.onnx"; echo
	$(BUILD)/moonfuse rewrite $< -o $(<D)/fused.onnx

$(BUILD)/demo/model.onnx: examples/demo.onnxtxt $(BUILD)/moonfuse
	@mkdir -p $(@D)
	$(BUILD)/moonfuse rewrite $< -o $@ --no-builtin >/dev/null
