# make test-jax    the JAX plugin's tests; ONLY=word picks them by name
#
# It installs JAX from PyPI in build/jax, unless JAX_PYTHON names a Python that has
# tests/jax/requirements.txt.

JAX_PYTHON ?= $(BUILD)/jax/venv/bin/python

.PHONY: test-jax test-wheel

$(BUILD)/jax/venv/bin/python: $(BUILD)/jax/installed.txt ;

$(BUILD)/jax/installed.txt: tests/jax/requirements.txt tests/jax/environment.sh
	$(call step,PIP,$(@D)) tests/jax/environment.sh $(@D) && cp $< $@

test-jax: python-package $(BUILD)/median.so $(filter $(BUILD)/jax/%,$(JAX_PYTHON))
	@tests/jax/run.sh $(JAX_PYTHON) $(BUILD) $(if $(ONLY),-k '$(ONLY)')

test-wheel: $(filter $(BUILD)/jax/%,$(JAX_PYTHON))
	@tests/jax/wheel.sh $(JAX_PYTHON)
