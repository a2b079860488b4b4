# gearwatch train DATA.csv -o M.gwm --config train.yaml
# These are the defaults; keep only what you change.
seed: 0
batch_size: 64
learning_rate: 0.001
validation_share: 0.25

augmentation:
  examples: 8000            # overlapping windows to draw; twice the data's if that is more
  noisy_share: 0.65         # how many of them get white noise,
  noise_snr_db: [-8, 15]    # at a signal-to-noise ratio in this range
  speed_change: 0.2         # tones move by up to this share, while resonances stay
  colouring_db: 3           # spread of a smooth random gain over frequency

teacher:
  name: committee           # or attention, bilstm, manifold or auto
  epochs: 10
  warm_up_epochs: 3         # attention: cross-entropy alone, at a tenth of the learning rate
  width: 64
  heads: 8
  layers: 2
  lstm: true                # bilstm only; the keys below are for attention only
  contrastive_weight: [0.5, 0.1]   # after the warm-up, and at the end
  contrastive_temperature: 0.1
  smote_share: 0.7          # rare classes are raised to this share of the largest
  smote_neighbours: 5

student:
  epochs: 12
  width: 64
  temperature: 3
  teacher_weight: 0.5       # 0 learns from the labels alone, 1 from the teacher alone
