# Synthetic leaves: needs no photos.
seed_everything: 0
data:
  class_path: demo
model:
  class_path: probe
