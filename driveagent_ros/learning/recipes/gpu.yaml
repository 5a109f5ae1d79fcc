# Half of SmolVLM-256M's vision encoder and 8 of its 30 language layers, on one GPU.
version: 1
layout:
  model: HuggingFaceTB/SmolVLM-256M-Instruct
  vision_layers: 6
  text_layers: 8
  sharp_px: [512, 256]
  glance_px: [256, 128]
  temperature: 0
  max_sentences: 1
prompt: compact
ranks: {text: 64, projector: 128, vision: 56}
precision: bfloat16
sft:
  steps: 3000
  batch: 32
  speeds: 3
  learning_rate: 8e-4
  schedule: cosine
  warm_up: 0.03
  weight_decay: 0.05
  forced_share: 0.15
  first_step_weight: 3
  grounding_weight: 0.5
  jitter: 0.15
fcm: {steps: 30, batch: 16, group: 8, learning_rate: 2e-5, rarity_weight: 0, max_tool_calls: 1}
ams: {steps: 30, batch: 16, group: 8, learning_rate: 2e-5, rarity_weight: 0, max_tool_calls: 1, tool_reward: window}
