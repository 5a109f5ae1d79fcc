# For two CPU cores: the small encoder, which reads no tool's picture, and 2 of SmolVLM-256M's 30 language layers.
version: 1
layout:
  model: HuggingFaceTB/SmolVLM-256M-Instruct
  small_encoder: true
  text_layers: 2
  sharp_px: [512, 256]
  glance_px: [128, 64]
  temperature: 0
  max_sentences: 1
prompt: compact
ranks: {text: 64}
sight:
  steps: 3600
  batch: 16
  optimiser: muon
  learning_rate: 4e-3
  schedule: cosine
  warm_up: 0.03
  weight_decay: 0.1
  balance: 0.6
  jitter: 0.2
  caution: 2
sft:
  steps: 1600
  batch: 1
  accumulate: 6
  optimiser: muon
  learning_rate: 2e-3
  schedule: cosine
  warm_up: 0.01
  forced_share: 0.1
  first_step_weight: 4
  balance: 0.6
  rival_share: 0.02
  jitter: 0.15
  caution: 2
fcm: {steps: 20, batch: 2, group: 4, learning_rate: 2e-5, rarity_weight: 0, max_tool_calls: 1}
ams: {steps: 20, batch: 2, group: 4, learning_rate: 2e-5, rarity_weight: 0, max_tool_calls: 1, tool_reward: window}
