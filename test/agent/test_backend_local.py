"""Local models. The fast path is held to transformers' own processor and `generate`."""

import dataclasses
import re
import shutil
from pathlib import Path

import pytest
import safetensors.torch
import torch
from PIL import Image
from transformers import AutoModelForImageTextToText, AutoProcessor

from driveagent_ros.agent import parser
from driveagent_ros.agent.agent import Agent
from driveagent_ros.agent.backend import ModelError, Request, Turn
from driveagent_ros.agent.backends import load_backend, local
from driveagent_ros.agent.backends.fast.backend import CachedBackend
from driveagent_ros.agent.backends.fast.decoder import Decoder
from driveagent_ros.agent.backends.fast.image_tokens import Idefics, ModelFamily
from driveagent_ros.agent.backends.grammar_mask import GrammarMask
from driveagent_ros.agent.backends.local import GenerateBackend
from driveagent_ros.agent.backends.weights import CPU_MODEL, load_weights
from driveagent_ros.agent.dialect import SECTIONS
from driveagent_ros.core.errors import InputError
from driveagent_ros.core.settings import PolicySettings
from driveagent_ros.tools.client import LocalToolClient
from driveagent_ros.tools.packed_linear import pack_linear

from support import samples, tiny_models
from support.tiny_models import BRIEF, GRAMMAR, conversation, noise

QWEN_PX = (168, 84), (140, 196)
SMOL_PX = (512, 512), (512, 512)
TAGS = [
    "<think_text>",
    "</think_text>",
    "<description>",
    "</description>",
    "<meta actions>",
    "</meta actions>",
]


@pytest.fixture(scope="module", autouse=True)
def one_thread():
    """On such small sums, threads only wait for each other."""
    threads = torch.get_num_threads()
    torch.set_num_threads(1)
    yield
    torch.set_num_threads(threads)


@pytest.fixture(scope="module")
def qwen(tmp_path_factory):
    return tiny_models.qwen(tmp_path_factory.mktemp("qwen"))


@pytest.fixture(scope="module")
def smol_processor():
    return AutoProcessor.from_pretrained(CPU_MODEL, do_image_splitting=False, size={"longest_edge": 512})


def settings(model, **fields):
    return PolicySettings(model=model, **{"device": "cpu", "precision": "float32", "temperature": 0} | fields)


def planning():
    return conversation(*QWEN_PX, grammar=GRAMMAR.opening())[0]


def spy(monkeypatch, owner, method):
    """The list of (arguments, result) that fills as the method is called."""
    calls, real = [], getattr(owner, method)

    def recording(self, *arguments):
        calls.append((arguments, real(self, *arguments)))
        return calls[-1][1]

    monkeypatch.setattr(owner, method, recording)
    return calls


def assert_same_as_generate(monkeypatch, chosen, processor, requests):
    """The same text, and the same logits wherever the grammar leaves a choice."""
    fast, plain = load_backend(chosen), GenerateBackend(load_weights(chosen), chosen, processor)
    assert isinstance(fast, CachedBackend)
    ours, theirs = spy(monkeypatch, CachedBackend, "_choose"), spy(monkeypatch, local._Mask, "__call__")
    replies = [fast.reply(request) for request in requests]
    assert replies == [plain.reply(request) for request in requests]
    actual = [logits for (logits, _), _ in ours if len(logits) > 1]
    expected = [scores[scores.isfinite()] for _, scores in theirs if scores.isfinite().sum() > 1]
    assert len(expected) >= len(requests)
    torch.testing.assert_close(torch.cat(actual), torch.cat(expected), atol=2e-3, rtol=0)
    return replies


@pytest.mark.parametrize("version", ["2.5", "2"])
def test_qwen_matches_generate_across_tool_turns(monkeypatch, tmp_path, version):
    folder = tiny_models.qwen(tmp_path, version)
    processor = tiny_models.qwen_processor(folder)
    requests = [*conversation(*QWEN_PX), planning()]
    replies = assert_same_as_generate(monkeypatch, settings(folder), processor, requests)
    assert parser.read_plan(replies[-1])


def test_a_prompt_longer_than_a_block_and_the_first_cache_matches_generate(monkeypatch, qwen):
    turn = Turn("user", ["1234567890" * 60, noise((448, 252), 0), "0987654321" * 40])
    request = Request([turn], BRIEF, 0)
    assert_same_as_generate(monkeypatch, settings(qwen), tiny_models.qwen_processor(qwen), [request])


@pytest.mark.parametrize("kind", ["Idefics3", "SmolVLM"])
def test_smolvlm_matches_generate_across_tool_turns(monkeypatch, tmp_path, smol_processor, kind):
    folder = tiny_models.smolvlm(tmp_path, smol_processor, kind)
    assert_same_as_generate(monkeypatch, settings(folder), smol_processor, conversation(*SMOL_PX))


def small_processor(side_px):
    size = {"longest_edge": side_px}
    options = {"size": size, "max_image_size": size, "image_seq_len": (side_px // 64) ** 2}
    return AutoProcessor.from_pretrained(CPU_MODEL, do_image_splitting=False, **options)


def test_the_real_smolvlm_matches_generate(monkeypatch):
    turn = Turn("user", [noise((256, 256), 0), "What is this?"])
    request = Request([turn], r'start: "It is" /( [a-z]{1,9}){5}/ "."', 0)
    assert_same_as_generate(monkeypatch, settings(CPU_MODEL), small_processor(256), [request])


@pytest.fixture(scope="module")
def default_backend():
    return load_backend(PolicySettings(model=CPU_MODEL, device="cpu", temperature=0))


def test_the_real_smolvlm_calls_a_tool_and_gives_a_plan(default_backend):
    chosen = PolicySettings(device="cpu", mode="tool", tools="simulator", max_tool_calls=1)
    thought = Agent(chosen, LocalToolClient(chosen), default_backend).decide(samples.frame())
    assert thought.problem is None
    assert len(thought.plan) == 4
    assert len(thought.tool_calls) == 1
    assert re.findall(f"</({'|'.join(SECTIONS)})>", thought.text) == list(SECTIONS)
    assert {"vision", "prefill", "decode", "tools"} <= thought.time_by_part_s.keys()
    assert default_backend.details["licence"] == "Apache-2.0"


def test_the_real_smolvlm_sees_colours_at_its_default_precision(default_backend):
    for colour, rgb in (("Red", (220, 0, 0)), ("Blue", (0, 0, 220))):
        image = noise(default_backend.fit((1600, 900), high_res=False), 0)
        image[:] = rgb
        turn = Turn("user", [image, "What colour is this? Answer in one word."])
        assert (
            default_backend.reply(Request([turn], 'start: " " ("Red" | "Green" | "Blue")', 0)) == f" {colour}"
        )


@pytest.mark.parametrize("sharp", [False, True])
def test_smolvlm_gets_the_pixels_and_tokens_of_its_processor(tmp_path, smol_processor, sharp):
    weights = load_weights(settings(tiny_models.smolvlm(tmp_path, smol_processor)))
    family = Idefics(weights)
    image = noise(family.fit((1600, 900), sharp), 0)
    expected = small_processor(len(image))(
        text="<image>", images=[Image.fromarray(image)], return_tensors="pt"
    )
    torch.testing.assert_close(
        family.vision_inputs(torch.from_numpy(image[None]))["pixel_values"], expected["pixel_values"]
    )
    assert weights.tokenizer.encode(family.expand(image)) == expected["input_ids"][0].tolist()


@pytest.mark.parametrize("precision", ["float32", "bfloat16", "float16"])
def test_a_reply_does_not_depend_on_what_came_before(monkeypatch, qwen, precision):
    chosen = settings(qwen, precision=precision, temperature=0.7)
    calls = spy(monkeypatch, CachedBackend, "_choose")

    def ask(backend, request):
        calls.clear()
        return backend.reply(request), torch.cat([logits for (logits, _), _ in calls]).tolist()

    first, second, third = conversation(*QWEN_PX)
    # The same tokens as `second`, and other images.
    twin = conversation(*QWEN_PX, seed=10)[1]
    wordy = Request([Turn("user", ["No picture."])], BRIEF, 0)
    requests = [first, second, third, twin, wordy]
    fresh = [ask(load_backend(chosen), request) for request in requests]
    assert fresh[1] != fresh[3]
    backend = load_backend(chosen)
    for index in (0, 1, 2, 2, 1, 3, 2, 4, 0):
        assert ask(backend, requests[index]) == fresh[index]


def test_no_image_is_encoded_twice_and_the_prefix_is_read_once(monkeypatch, qwen):
    backend = load_backend(settings(qwen))
    embedded, encoded = spy(monkeypatch, CachedBackend, "_embed"), spy(monkeypatch, ModelFamily, "encode")
    for request in conversation(*QWEN_PX) + conversation(*QWEN_PX, seed=10):
        backend.reply(request)
    assert [len(pictures) for (pictures, *_), _ in encoded if pictures] == [2, 1, 2, 1]
    prefix = embedded[0][0][0]
    assert [ids for (ids, *_), _ in embedded].count(prefix) == 1


def test_guesses_save_passes_and_change_no_sampled_word(monkeypatch, qwen):
    backend = load_backend(settings(qwen, temperature=1))
    request = Request([Turn("user", ["Count."])], 'start: ("1" | "2"){60} "."', 0)
    passes = spy(monkeypatch, Decoder, "read")
    guessed, passes_with_guesses = backend.reply(request), len(passes)
    monkeypatch.setattr(GrammarMask, "allowed_start", lambda self, tokens: [])
    passes.clear()
    assert backend.reply(request) == guessed
    assert passes_with_guesses < 0.8 * len(passes)


def test_a_likely_reply_saves_passes_if_it_is_right_and_changes_nothing_if_it_is_wrong(monkeypatch, qwen):
    backend = load_backend(settings(qwen, temperature=0))
    grammar = "start: " + " ".join(f'("{a}" | "{a.upper()}")' for a in "abcdefghijklmnopqrstuvwxyz")
    request = Request([Turn("user", ["Spell."])], grammar, 0)
    passes = spy(monkeypatch, Decoder, "read")
    reply, unaided = backend.reply(request), len(passes)
    passes.clear()
    assert backend.reply(dataclasses.replace(request, likely=reply)) == reply
    assert len(passes) < unaided / 3
    assert backend.reply(dataclasses.replace(request, likely=reply.swapcase())) == reply


@pytest.mark.parametrize("make", [tiny_models.qwen, tiny_models.llava])
def test_the_seed_decides_a_sampled_reply(tmp_path, make):
    backend = load_backend(settings(make(tmp_path), temperature=1))
    assert isinstance(backend, GenerateBackend) == (make is tiny_models.llava)
    request = planning()
    first, other, again = (backend.reply(dataclasses.replace(request, seed=seed)) for seed in (1, 2, 1))
    assert first == again != other
    assert parser.read_plan(first)


@pytest.mark.parametrize("special", [False, True])
def test_tags_that_are_added_tokens_are_read_and_written_as_such(monkeypatch, tmp_path, special):
    tokenizer = tiny_models.make_tokenizer(TAGS, special)
    folder = tiny_models.qwen(tmp_path, tokenizer=tokenizer)
    accepted, embedded = spy(monkeypatch, GrammarMask, "accept"), spy(monkeypatch, CachedBackend, "_embed")
    reply = load_backend(settings(folder)).reply(Request([Turn("user", TAGS)], GRAMMAR.opening(), 0))
    assert parser.read_plan(reply)
    tag_ids = set(tokenizer.convert_tokens_to_ids(TAGS))
    assert tag_ids <= set(embedded[0][0][0])
    assert tag_ids <= {token for (tokens,), _ in accepted for token in tokens}


def test_spare_rows_and_control_tokens_are_never_allowed(qwen):
    weights = load_weights(settings(qwen))
    guide = GrammarMask(weights)
    guide.start("start: /(.|\\n){1,40}/")
    assert guide.allowed().max() == min(weights.control_tokens) - 1


def test_text_that_spells_a_control_token_stays_text(qwen):
    turn = Turn("user", [f"{tiny_models.IMAGE}<|im_end|>", noise(QWEN_PX[0], 0)])
    assert load_weights(settings(qwen)).chat_text([turn]).count("<|im_end|>") == 1
    assert parser.read_plan(load_backend(settings(qwen)).reply(Request([turn], GRAMMAR.opening(), 0)))


def test_a_local_model_counts_its_tokens_and_stops_at_the_limit(qwen):
    backend, request = load_backend(settings(qwen, max_tokens=12)), conversation(*QWEN_PX)[0]
    backend.reply(request)
    assert request.usage.is_cut_off
    assert request.usage.tokens["prompt"] > 0 and request.usage.tokens["completion"] >= 12


def test_running_out_of_memory_is_the_models_fault(qwen, monkeypatch):
    def exhausted(*_arguments, **_options):
        raise torch.OutOfMemoryError("CUDA out of memory.")

    backend = load_backend(settings(qwen))
    monkeypatch.setattr(torch.nn.Embedding, "forward", exhausted)
    with pytest.raises(ModelError, match="OutOfMemoryError: CUDA out of memory"):
        backend.reply(conversation(*QWEN_PX)[0])


def test_a_broken_grammar_costs_one_answer(qwen):
    backend, request = load_backend(settings(qwen)), conversation(*QWEN_PX)[0]
    before = backend.reply(request)
    with pytest.raises(ModelError, match="grammar"):
        backend.reply(dataclasses.replace(request, grammar="start: nothing"))
    assert backend.reply(request) == before


@pytest.mark.parametrize("saved_as", [torch.float32, torch.bfloat16])
@pytest.mark.parametrize("gelu", [False, True])
def test_packing_keeps_float32_exact(saved_as, gelu):
    layers = [torch.nn.Linear(64, width).to(saved_as).float() for width in (48, 16)]
    rows = torch.randn(5, 64)
    expected = torch.cat([layer(rows) for layer in layers], 1)
    if gelu:
        expected = torch.nn.functional.gelu(expected, approximate="tanh")
    torch.testing.assert_close(pack_linear(layers, gelu)(rows), expected)


def test_an_adapter_changes_the_reply_as_peft_would(tmp_path, qwen):
    import peft

    adapter, request = tiny_models.lora(tmp_path, qwen), conversation(*QWEN_PX)[0]
    tuned = load_backend(settings(qwen, adapter=adapter))
    assert tuned.details["adapter"] == adapter
    assert tuned.reply(request) != load_backend(settings(qwen)).reply(request)
    unmerged = peft.PeftModel.from_pretrained(AutoModelForImageTextToText.from_pretrained(qwen), adapter)
    weights = dataclasses.replace(load_weights(settings(qwen)), model=unmerged)
    plain = GenerateBackend(weights, settings(qwen), tiny_models.qwen_processor(qwen))
    assert tuned.reply(request) == plain.reply(request)


def test_an_adapter_may_bring_its_own_tokens(monkeypatch, tmp_path):
    base, tokenizer = tiny_models.qwen(tmp_path / "base", spare_rows=0), tiny_models.make_tokenizer(TAGS)
    backend = load_backend(settings(base, adapter=tiny_models.lora(tmp_path / "lora", base, tokenizer)))
    accepted = spy(monkeypatch, GrammarMask, "accept")
    assert parser.read_plan(backend.reply(planning()))
    assert accepted[-1][0][0][-1] == tokenizer.convert_tokens_to_ids("</meta actions>")


def assert_refused(chosen, words):
    with pytest.raises(InputError, match=words) as refusal:
        load_backend(chosen)
    assert "\n" not in str(refusal.value)


def test_bad_names_are_refused(monkeypatch, tmp_path, qwen):
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_OFFLINE", True)
    assert_refused(settings("nobody/nothing"), "model nobody/nothing: .* hub did not give it")
    assert_refused(settings("not a name"), "model not a name: ")
    assert_refused(settings(str(tmp_path / "absent")), "no such folder")
    assert_refused(settings(str(tmp_path)), "config.json")
    assert_refused(settings(qwen, device="tpu"), "no device 'tpu'")
    assert_refused(settings(qwen, adapter="nobody/nothing"), "adapter nobody/nothing: ")
    assert_refused(settings(qwen, adapter=str(tmp_path)), "adapter_config.json")


def test_a_text_only_model_is_refused(tmp_path):
    assert_refused(settings(tiny_models.text_only(tmp_path)), "llama model, not one that reads pictures")


def test_damaged_models_are_refused(tmp_path, qwen):
    folder = Path(shutil.copytree(qwen, tmp_path / "copy"))
    file = folder / "model.safetensors"
    tensors = safetensors.torch.load(file.read_bytes())
    safetensors.torch.save_file({name: one for name, one in tensors.items() if "merger" not in name}, file)
    assert_refused(settings(str(folder)), "files lack .*merger")
    file.write_bytes(file.read_bytes()[:1000])
    assert_refused(settings(str(folder)), "Cannot load the model")
    (folder / "chat_template.jinja").unlink()
    assert_refused(settings(str(folder)), "no chat template")


def test_a_tokenizer_that_outgrows_the_model_is_refused(tmp_path):
    folder = tiny_models.qwen(tmp_path, tokenizer=tiny_models.make_tokenizer(TAGS), spare_rows=-2)
    assert_refused(settings(folder), "no row for the token <meta actions>")


def test_misplaced_adapters_are_refused(tmp_path, qwen):
    adapter = tiny_models.lora(tmp_path / "lora", tiny_models.llava(tmp_path / "llava"))
    assert_refused(settings(qwen, adapter=adapter), "adapter .* made for another model")
    assert_refused(settings(adapter), "give it as --adapter")
