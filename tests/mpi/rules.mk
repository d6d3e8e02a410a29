# So that the test can make the arenas' allocations fail.
$(BUILD)/tests/mpi/test_api: private LIBS += -Wl,--wrap=calloc
