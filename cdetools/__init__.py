"""What runs, stores and presents experiments: one folder for each feature. Users reach it through `cdelib`."""
