# Only the command reads and writes .npz archives.
CLI_LIBS += -lzip
