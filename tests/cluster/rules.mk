.PHONY: test-cluster

test-cluster: $(BUILD)/shardmill $(BUILD)/tests/mpi/test_channel $(BUILD)/tests/mpi/test_random_programs
	@tests/cluster/run.sh $(BUILD) $(ONLY)
