# CNN-XGBoost (Jiangsu Agricultural Sciences 2024). The paper splits 4:1; validation is cut from the 4.
# As in the paper, plain blocks are trained from random weights.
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
    backbone: null
    class_weights: true
