# `make test-arm` runs the C tests on 64-bit ARM, under qemu, on a Debian machine of any kind. The libraries for ARM
# are unpacked in the build folder, since installing them could change the machine's own.
ARM := $(BUILD)/arm
ARM_PACKAGES := liblua5.4-dev libprotobuf-c-dev libjansson-dev libcmocka-dev libcmocka0
ARM_LIBRARIES := $(abspath $(ARM))/root/usr/lib/aarch64-linux-gnu
APT_FOR_ARM = apt-get -qq -o APT::Architecture=arm64 -o APT::Architectures=arm64 -o APT::Sandbox::User=$$(id -un) \
  -o Dir::State="$(abspath $(ARM))/apt" -o Dir::State::status=/dev/null -o Dir::Cache="$(abspath $(ARM))/apt"

$(ARM)/root:
	mkdir -p $(ARM)/apt/lists/partial
	$(APT_FOR_ARM) update
	cd $(ARM)/apt && $(APT_FOR_ARM) download $(ARM_PACKAGES)
	for package in $(ARM)/apt/*.deb; do dpkg-deb --extract $$package $@ || exit; done
	rm -r $(ARM)/apt

.PHONY: test-arm
test-arm: $(ARM)/root
	+$(MAKE) BUILD=$(ARM) CC=aarch64-linux-gnu-gcc LDFLAGS="-L$(ARM_LIBRARIES)" \
	  CPPFLAGS="-idirafter $(ARM)/root/usr/include -idirafter $(ARM)/root/usr/include/aarch64-linux-gnu -idirafter /usr/include" \
	  EMULATOR="qemu-aarch64 -L /usr/aarch64-linux-gnu -E LD_LIBRARY_PATH=$(ARM_LIBRARIES)" $(or $(ARM_GOALS),test-c)
