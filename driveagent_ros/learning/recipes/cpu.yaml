# The bundled driver, on two CPU cores: the object encoder, and 2 of SmolVLM-256M's 30 language layers.
version: 1
layout:
  model: HuggingFaceTB/SmolVLM-256M-Instruct
  object_encoder: true
  text_layers: 2
  sharp_px: [640, 384]
  glance_px: [448, 256]
  temperature: 0
  max_sentences: 1
  known_words: true
prompt: surround
backbone: timm/mobilenetv4_conv_small.e2400_r224_in1k
stored_tools: true
ranks: {text: 64}
sight:
  steps: 12000
  batch: 6
  optimiser: muon
  learning_rate: 3e-3
  schedule: cosine
  warm_up: 0.02
  weight_decay: 0.01
  balance: 0.6
  jitter: 0.1
planning:
  steps: 4000
  batch: 48
  optimiser: muon
  learning_rate: 1e-2
  schedule: cosine
  warm_up: 0.02
  weight_decay: 0.1
  balance: 0.4
  jitter: 0.3
  caution: 1.5
  initiative: 2
sft:
  steps: 2400
  batch: 6
  speeds: 2
  optimiser: muon
  learning_rate: 2e-3
  schedule: cosine
  warm_up: 0.01
  forced_share: 0.25
  first_step_weight: 5
  balance: 0.6
  rival_share: 0.02
  notes_share: 0.4
  caution: 1.5
  initiative: 2
fcm:
  steps: 20
  batch: 24
  group: 4
  learning_rate: 1e-4
  notes_share: 0.15
  kl_weight: 0.005
  rarity_weight: 0
  scale_rewards: false
  max_tool_calls: 1
  known_words: true
ams:
  steps: 70
  batch: 24
  group: 4
  learning_rate: 1e-4
  schedule: cosine
  notes_share: 0.15
  kl_weight: 0.005
  rarity_weight: 0
  scale_rewards: false
  max_tool_calls: 1
  known_words: true
  call_cost: 0.03
