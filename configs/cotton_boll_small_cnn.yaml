# The small CNN (2023), at the boll stage.
# Batch norm and an annealed rate take the place of the paper's long schedule, which as_published/ keeps.
seed_everything: 0
data:
  class_path: cotton_boll
  init_args:
    root: data/cotton_boll
    val_share: 0.2
    test_share: 0.2
model:
  class_path: small_cnn
  init_args:
    learning_rate: 1.0e-3
