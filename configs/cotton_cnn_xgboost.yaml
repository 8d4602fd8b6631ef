# CNN-XGBoost (Jiangsu Agricultural Sciences 2024). The paper splits 4:1; validation is cut from the 4.
# A pretrained backbone takes the place of the paper's blocks, which as_published/ keeps.
seed_everything: 0
data:
  class_path: cotton_disease
  init_args:
    root: data/cotton_disease
    val_share: 0.16
    test_share: 0.2
model:
  class_path: cnn_xgboost
  init_args:
    backbone: convnext_tiny.fb_in22k
    class_weights: true
