# conda env create -f environment.yml, in this folder. The versions are those of constraints.txt.
name: cdelib
channels:
  - conda-forge
  - nodefaults
dependencies:
  - python=3.11
  - pip
  - pip:
      - --constraint constraints.txt
      - --editable .
