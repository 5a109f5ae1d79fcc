# For an hour on two CPU cores: 2 of SmolVLM-256M's 12 vision layers, and 3 of its 30 language layers.
version: 1
layout:
  model: HuggingFaceTB/SmolVLM-256M-Instruct
  vision_layers: 2
  text_layers: 3
  sharp_px: [512, 256]
  glance_px: [128, 64]
  temperature: 0
  max_sentences: 1
prompt: compact
ranks: {text: 48, projector: 128, vision: 32}
sft:
  steps: 2400
  batch: 2
  speeds: 3
  learning_rate: 1e-3
  schedule: cosine
  warm_up: 0.01
  forced_share: 0.1
  first_step_weight: 3
  grounding_weight: 1
  rival_share: 0.04
fcm: {steps: 20, batch: 2, group: 4, learning_rate: 2e-5, rarity_weight: 0, max_tool_calls: 1}
ams: {steps: 20, batch: 2, group: 4, learning_rate: 2e-5, rarity_weight: 0, max_tool_calls: 1, tool_reward: window}
