# conda env create -f environment.yml && conda activate flowassay
name: flowassay
channels:
  - conda-forge
dependencies:
  - python=3.11
  - make
  - pip
  # The same pins as `make setup`. conda-forge's litellm is too old, so they all come through pip.
  - pip:
      - -r requirements.lock
      - -e .
variables:
  FLOWASSAY_CONDA: "1"
