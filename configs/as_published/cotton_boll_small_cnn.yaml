# The small CNN (2023), at the boll stage: 50 epochs of 417 steps, however many photos there are.
seed_everything: 0
data:
  class_path: cotton_boll
  init_args:
    root: data/cotton_boll
    val_share: 0.2
    test_share: 0.2
    batch_size: 50
model:
  class_path: small_cnn
  init_args:
    learning_rate: 5.0e-5
    steps_per_epoch: 417
    dropout: 0.5
    batch_norm: false
    anneal: false
trainer:
  max_epochs: 50
