# make report    run the workflow       make test    run the tests       make install    only create .venv
PYTHON ?= python3
CORES ?= all
# 12 or 13: which CUDA the CuPy build is for.
CUDA ?= 12
# torch and Triton are several gigabytes, and are of use only with a GPU.
GPU ?= $(shell nvidia-smi -L 2>/dev/null | grep -q '^GPU' && echo yes || echo no)

VENV := .venv
comma := ,
EXTRAS := cuda$(CUDA),studies,dev$(if $(filter yes,$(GPU)),$(comma)gpu$(CUDA))
INSTALLED := $(VENV)/.installed-cuda$(CUDA)-gpu-$(GPU)

.PHONY: report test install lint

report: $(INSTALLED)
	$(VENV)/bin/python -m snakemake --cores $(CORES) report

test: $(INSTALLED)
	$(VENV)/bin/python -m pytest

install: $(INSTALLED)

lint: $(INSTALLED)
	$(VENV)/bin/ruff check .
	$(VENV)/bin/mypy

# The two CuPy builds overwrite each other, so a change of CUDA starts from an empty environment.
$(INSTALLED): pyproject.toml
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11) and "kernelrank needs Python 3.11 or later. Try: make PYTHON=python3.12")'
	$(PYTHON) -m venv $(if $(filter-out $(VENV)/.installed-cuda$(CUDA)-%,$(wildcard $(VENV)/.installed-*)),--clear) $(VENV)
	$(VENV)/bin/python -m pip install --quiet --disable-pip-version-check --editable '.[$(EXTRAS)]'
	@touch $@
