# Adaptive feature fusion (Yang et al. 2024), with the paper's size and schedule, for a GPU.
# The paper splits 80:20; validation is cut from the 80.
seed_everything: 0
data:
  class_path: tomato
  init_args:
    root: data/tomato
    val_share: 0.1
    test_share: 0.2
    image_size: 256
model:
  class_path: adaptive_fusion
  init_args:
    backbone: resnet50.tv_in1k
    frozen_stages: 0
    learning_rate: 0.02
trainer:
  max_epochs: 50
