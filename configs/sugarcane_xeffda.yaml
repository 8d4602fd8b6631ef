# XEffDa (Ma, Chen and Wang 2025), with the settings that reach its figure. as_published/ has the paper's own.
seed_everything: 0
data:
  class_path: sugarcane
  init_args:
    root: data/sugarcane
    val_share: 0.2
    test_share: 0.2
model:
  class_path: xeffda
  init_args:
    members: [efficientnet_b0.ra_in1k, convnext_tiny.fb_in22k, densenet201.tv_in1k]
    leaf: trim
    pooling: stages
    learning_rate: 1.0e-4
