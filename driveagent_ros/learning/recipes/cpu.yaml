# For two CPU cores: a frozen, shorter vision encoder, whose pass three answers share.
version: 1
layout:
  model: HuggingFaceTB/SmolVLM-256M-Instruct
  vision_layers: 4
  text_layers: 6
  sharp_px: [512, 256]
  glance_px: [256, 128]
  temperature: 0
  max_sentences: 1
prompt: compact
ranks: {text: 32, projector: 128, vision: 0}
sft:
  steps: 3000
  batch: 2
  speeds: 3
  learning_rate: 6e-4
  schedule: cosine
  warm_up: 0.03
  forced_share: 0.15
  first_step_weight: 3
  grounding_weight: 0.5
fcm: {steps: 100, batch: 2, group: 4, learning_rate: 1e-5, max_tool_calls: 1}
ams: {steps: 100, batch: 2, group: 4, learning_rate: 1e-5, max_tool_calls: 1, tool_reward: window}
