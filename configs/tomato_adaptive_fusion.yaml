# Adaptive feature fusion (Yang et al. 2024). The paper splits 80:20; validation is cut from the 80.
# It is smaller and shorter than the paper's recipe, which as_published/ keeps.
seed_everything: 0
data:
  class_path: tomato
  init_args:
    root: data/tomato
    val_share: 0.1
    test_share: 0.2
model:
  class_path: adaptive_fusion
  init_args:
    backbone: resnet50.tv_in1k
    learning_rate: 0.02
