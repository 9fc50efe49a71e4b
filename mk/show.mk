# The page that `moonfuse show` writes is assembled into the command from its own files.
$(BUILD)/src/cli/show/page.o: $(wildcard src/cli/show/page/*)
