# conda env create -f environment.yml, in this folder. Binder reads it too. The versions are those of constraints.txt.
name: cdelib
channels:
  - conda-forge
  - nodefaults
dependencies:
  - python=3.11
  - pip
  - pip:
      - --constraint constraints.txt
      - jupyter
      - jupyter-book
      - nbval
      - numpy
      - papermill
      - scikit-learn
      - seaborn
      - timm
      - torch
      - umap-learn
      - --editable .[book]
