# The page that `moonfuse show` writes is assembled into the library from its own files.
$(BUILD)/src/workbench/show/page.o: $(wildcard src/workbench/show/page/*)
