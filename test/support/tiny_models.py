"""Real architectures, small and randomly initialised, saved as a user's model folder would be."""

import json

import numpy as np
import torch
import transformers
from tokenizers import Tokenizer, decoders, models, pre_tokenizers, trainers
from transformers.models.clip.image_processing_pil_clip import CLIPImageProcessorPil
from transformers.models.idefics3.image_processing_pil_idefics3 import Idefics3ImageProcessorPil
from transformers.models.qwen2_vl.image_processing_pil_qwen2_vl import Qwen2VLImageProcessorPil

from driveagent_ros.agent.backend import Request, Turn
from driveagent_ros.agent.dialect import TAGS
from driveagent_ros.agent.grammar import Grammar

GRAMMAR = Grammar(TAGS["paper"], ["text"], [], max_sentences=1)
# Free words, forced words and a choice. A random model would talk for as long as the real grammar lets it.
BRIEF = r'start: /( [a-z]{1,9}){4}/ ". The road is " ("clear" | "red") /( [a-z]{1,9}){3}/ "."'
CONTROL = ["<|endoftext|>", "<|im_start|>", "<|im_end|>", "<|vision_start|>", "<|vision_end|>"]
IMAGE, VIDEO = "<|image_pad|>", "<|video_pad|>"
TEMPLATE = (
    "{% for message in messages %}<|im_start|>{{ message.role }}\n{% for part in message.content %}"
    "{{ part.text if part.type == 'text' else '<|vision_start|><|image_pad|><|vision_end|>' }}"
    "{% endfor %}<|im_end|>\n{% endfor %}{% if add_generation_prompt %}<|im_start|>assistant\n{% endif %}"
)
CORPUS = (
    "You are the driver of a car. The road ahead is clear, and the light is red. Look at the front view. "
    "Accelerate, Keep Speed, Decelerate, Stop, Straight, Left Turn, Right Turn. "
    "<think_text> <description> <reasoning> <prediction> <meta actions> <tool_result>"
)
SMOL_CONTROL = ["<image>", "<fake_token_around_image>", "<global-img>", "<end_of_utterance>"]
SMOL_TEMPLATE = (
    "<|im_start|>{% for message in messages %}{{ message.role | capitalize }}:"
    "{{ ' ' if message.content[0].type == 'text' }}{% for part in message.content %}"
    "{{ part.text if part.type == 'text' else '<image>' }}{% endfor %}<end_of_utterance>\n{% endfor %}"
    "{% if add_generation_prompt %}Assistant:{% endif %}"
)
# As in the real Qwen2.5-VL, the output layer has more rows than there are tokens.
SPARE_ROWS = 70
# Far above the usual 0.02, so that positions and images move the logits.
SPREAD = 0.2


def make_tokenizer(tags=(), special=False, corpus=CORPUS):
    trained = Tokenizer(models.BPE())
    trained.pre_tokenizer = pre_tokenizers.ByteLevel(add_prefix_space=False)
    trained.decoder = decoders.ByteLevel()
    alphabet = pre_tokenizers.ByteLevel.alphabet()
    trained.train_from_iterator([corpus], trainers.BpeTrainer(initial_alphabet=alphabet, show_progress=False))
    bpe = json.loads(trained.to_str())["model"]
    tokenizer = transformers.Qwen2Tokenizer(bpe["vocab"], [tuple(pair) for pair in bpe["merges"]])
    tokenizer.add_tokens([*CONTROL, IMAGE, VIDEO], special_tokens=True)
    tokenizer.add_tokens(list(tags), special_tokens=special)
    tokenizer.chat_template = TEMPLATE
    return tokenizer


def _text_config(tokenizer, spare_rows=SPARE_ROWS):
    return {
        "vocab_size": len(tokenizer) + spare_rows,
        "hidden_size": 64,
        "intermediate_size": 96,
        "num_hidden_layers": 2,
        "num_attention_heads": 4,
        "num_key_value_heads": 2,
        "bos_token_id": None,
        "eos_token_id": tokenizer.eos_token_id,
        "pad_token_id": tokenizer.eos_token_id,
    }


def _save(folder, config, *parts, kind=transformers.AutoModelForImageTextToText):
    with torch.random.fork_rng(), torch.no_grad():
        torch.manual_seed(0)
        model = kind.from_config(config)
        # Biases and gains too, which start at values that would hide their being left out.
        for parameter in model.parameters():
            parameter.add_(torch.randn_like(parameter), alpha=SPREAD)
    for part in (model, *parts):
        part.save_pretrained(folder)
    return str(folder)


def qwen(folder, version="2.5", tokenizer=None, spare_rows=SPARE_ROWS):
    tokenizer = tokenizer or make_tokenizer()
    number = tokenizer.convert_tokens_to_ids
    rope = {"rope_type": "default", "rope_theta": 100.0, "mrope_section": [2, 3, 3]}
    if version == "2.5":
        kind = transformers.Qwen2_5_VLConfig
        sizes = {
            "hidden_size": 32,
            "intermediate_size": 48,
            "out_hidden_size": 64,
            "fullatt_block_indexes": [1],
        }
    else:
        kind, sizes = transformers.Qwen2VLConfig, {"embed_dim": 32, "hidden_size": 64}
    config = kind(
        text_config=_text_config(tokenizer, spare_rows) | {"rope_parameters": rope},
        vision_config={"depth": 2, "num_heads": 2, **sizes},
        image_token_id=number(IMAGE),
        video_token_id=number(VIDEO),
        vision_start_token_id=number("<|vision_start|>"),
        vision_end_token_id=number("<|vision_end|>"),
    )
    return _save(folder, config, tokenizer, Qwen2VLImageProcessorPil())


class _QwenProcessor(transformers.Qwen2_5_VLProcessor):
    """The real one, less its video half, which needs torchvision."""

    def check_argument_for_proper_class(self, argument_name, argument):
        pass


def qwen_processor(folder):
    tokenizer = transformers.AutoTokenizer.from_pretrained(folder)
    return _QwenProcessor(Qwen2VLImageProcessorPil.from_pretrained(folder), tokenizer)


def llava(folder, tokenizer=None):
    """A family that has no fast path."""
    tokenizer = tokenizer or make_tokenizer()
    sizes = {"hidden_size": 32, "intermediate_size": 48, "num_hidden_layers": 2, "num_attention_heads": 2}
    config = transformers.LlavaConfig(
        text_config=transformers.LlamaConfig(**_text_config(tokenizer)),
        vision_config=transformers.CLIPVisionConfig(image_size=56, patch_size=14, **sizes),
        image_token_index=tokenizer.convert_tokens_to_ids(IMAGE),
    )
    processor = transformers.LlavaProcessor(
        CLIPImageProcessorPil(size={"shortest_edge": 56}, crop_size={"height": 56, "width": 56}),
        tokenizer,
        patch_size=14,
        vision_feature_select_strategy="default",
        num_additional_image_tokens=1,
        chat_template=TEMPLATE,
        image_token=IMAGE,
    )
    return _save(folder, config, processor)


def fixed_reply_model(folder, phrases):
    """A LLaVA whose weights are set so that it says these phrases, whatever it is asked."""
    tokenizer = make_tokenizer(phrases)
    model = transformers.AutoModelForImageTextToText.from_pretrained(llava(folder, tokenizer))
    said = [*tokenizer.convert_tokens_to_ids(phrases), tokenizer.eos_token_id]
    embeddings, head = model.get_input_embeddings().weight, model.get_output_embeddings().weight
    with torch.no_grad():
        # With its layers silent, the last token alone picks the next.
        for parameter in [*model.get_decoder().parameters(), head]:
            parameter.zero_()
        model.get_decoder().norm.weight.fill_(1)
        embeddings[:, 0] = 1
        for axis, token in enumerate(said):
            head[token, axis] = 10
            embeddings[token] = torch.eye(embeddings.shape[1])[axis + 1]
    model.save_pretrained(folder)
    return str(folder)


def smolvlm(folder, processor, kind="Idefics3"):
    """With the real model's tokenizer and image sizes."""
    sizes = {"hidden_size": 32, "intermediate_size": 48, "num_hidden_layers": 2, "num_attention_heads": 2}
    config = getattr(transformers, f"{kind}Config")(
        text_config=_text_config(processor.tokenizer, spare_rows=0) | {"model_type": "llama"},
        vision_config={"image_size": 512, "patch_size": 16, **sizes},
        image_token_id=processor.image_token_id,
        pad_token_id=processor.tokenizer.pad_token_id,
        scale_factor=4,
    )
    return _save(folder, config, processor)


def idefics(folder, corpus=CORPUS):
    """SmolVLM's architecture and chat template, with a small vocabulary and a token for 32 x 32 pixels."""
    tokenizer = make_tokenizer(SMOL_CONTROL, special=True, corpus=corpus)
    tokenizer.chat_template = SMOL_TEMPLATE
    sizes = {"hidden_size": 32, "intermediate_size": 48, "num_hidden_layers": 2, "num_attention_heads": 2}
    config = transformers.Idefics3Config(
        text_config=_text_config(tokenizer, spare_rows=0) | {"model_type": "llama"},
        vision_config={"image_size": 128, "patch_size": 8, **sizes},
        image_token_id=tokenizer.convert_tokens_to_ids("<image>"),
        pad_token_id=tokenizer.eos_token_id,
        scale_factor=4,
    )
    return _save(folder, config, tokenizer, Idefics3ImageProcessorPil())


def text_only(folder):
    tokenizer = make_tokenizer()
    config = transformers.LlamaConfig(**_text_config(tokenizer))
    return _save(folder, config, tokenizer, kind=transformers.AutoModelForCausalLM)


def lora(folder, base, tokenizer=None):
    """With a tokenizer, the adapter brings new tokens and the rows for them."""
    import peft

    with torch.random.fork_rng():
        torch.manual_seed(1)
        model = transformers.AutoModelForImageTextToText.from_pretrained(base)
        if tokenizer:
            model.resize_token_embeddings(len(tokenizer), mean_resizing=False)
            tokenizer.save_pretrained(folder)
        config = peft.LoraConfig(
            target_modules=["q_proj", "down_proj"], lora_alpha=32, init_lora_weights=False
        )
        peft.get_peft_model(model, config).save_pretrained(folder, save_embedding_layers=bool(tokenizer))
    return str(folder)


def noise(size_px, seed):
    return np.random.default_rng(seed).integers(0, 256, (size_px[1], size_px[0], 3), np.uint8)


def conversation(glance_px, sharp_px, seed=0, grammar=BRIEF):
    """The requests of one decision: two views, then a tool's image, then a tool's words."""
    views = ["Look. front:", noise(glance_px, seed), "back:", noise(glance_px, seed + 1), "What is ahead?"]
    turns = [Turn("system", ["You are the driver of a car."]), Turn("user", views)]
    requests = [Request(tuple(turns), grammar, seed=1)]
    for result in (noise(sharp_px, seed + 2), "There is no such view."):
        turns.append(
            Turn("assistant", ["<think_text>\n<description>The road is clear.<call_tool></call_tool>"])
        )
        turns.append(Turn("user", ["<tool_result>", result, "</tool_result>"]))
        requests.append(Request(tuple(turns), grammar, seed=len(turns)))
    return requests
