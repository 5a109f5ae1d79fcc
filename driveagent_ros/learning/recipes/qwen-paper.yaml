# The settings of DriveAgent-R1's scripts, for eight GPUs. They tune every weight; this tunes an adapter.
version: 1
layout:
  model: Qwen/Qwen2.5-VL-3B-Instruct
prompt: paper
ranks: {text: 64, projector: 64, vision: 0}
precision: bfloat16
gradient_checkpointing: true
sft:
  epochs: 5
  batch: 2
  accumulate: 4
  learning_rate: 2e-5
  schedule: cosine
  warm_up: 0.03
  weight_decay: 0.01
fcm: {epochs: 1, batch: 2, accumulate: 2, group: 4, learning_rate: 1e-6}
ams: {epochs: 1, batch: 2, accumulate: 2, group: 4, learning_rate: 1e-6, tool_reward: contrast}
