# The C structs of ONNX's messages are generated from our schema.
ONNX_GENERATED := $(BUILD)/gen/onnx/schema.pb-c
GENERATED_HEADERS += $(ONNX_GENERATED).h
LIB_OBJECTS += $(ONNX_GENERATED).o

$(BUILD)/gen/%.pb-c.c $(BUILD)/gen/%.pb-c.h: src/%.proto
	@mkdir -p $(BUILD)/gen
	protoc-c -Isrc --c_out=$(BUILD)/gen $<

$(ONNX_GENERATED).o: $(ONNX_GENERATED).c
	$(CC) $(ALL_CPPFLAGS) $(ALL_CFLAGS) -c $< -o $@
