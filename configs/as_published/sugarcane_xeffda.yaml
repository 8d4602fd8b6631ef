# XEffDa (Ma, Chen and Wang 2025), with the settings that the paper's search found.
seed_everything: 0
data:
  class_path: sugarcane
  init_args:
    root: data/sugarcane
    val_share: 0.2
    test_share: 0.2
    batch_size: 32
model:
  class_path: xeffda
  init_args:
    members: [efficientnet_b0.ra_in1k, legacy_xception.tf_in1k, densenet201.tv_in1k]
    leaf: crop
    pooling: pooled
    views: 4
    units1: 256
    units2: 128
    units3: 64
    dropout: 0.29
    learning_rate: 1.0e-3
    alpha: 3.11e-5
    l1_ratio: 0.258
    vote_scale: 1
