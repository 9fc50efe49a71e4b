# `make demo` turns a text graph into an ONNX file, by a rewrite with no rules, fuses that, and times
# both on a prompt of 1024 tokens.
SHOW_AND_RUN = printf '\n$$ %s\n\n' "$(BUILD)/moonfuse $(1)" && $(BUILD)/moonfuse $(1)
.PHONY: demo
demo: $(BUILD)/demo/model.onnx
	$(call SHOW_AND_RUN,rewrite $< -o $(<D)/fused.onnx --target moonfuse)
	$(call SHOW_AND_RUN,bench $< $(<D)/fused.onnx --size seq=1024 --size past=0 --size total=1024)

$(BUILD)/demo/model.onnx: examples/demo.onnxtxt $(BUILD)/moonfuse
	@mkdir -p $(@D)
	$(BUILD)/moonfuse rewrite $< -o $@ --no-builtin >/dev/null
