import json
import shutil
from pathlib import Path

import numpy as np
import open_clip
import pytest
import torch
from PIL import Image
from safetensors.torch import load_file, save_file
from sentencepiece import SentencePieceProcessor, SentencePieceTrainer
from tiny_models import copy_siglip_tokenizer, open_clip_folder, tiny_model, tiny_open_clip
from transformers import AutoTokenizer

from clipvqa import ClipVQAError, Pipeline
from clipvqa.encoders.device import Hardware, has_bf16, has_onednn
from clipvqa.encoders.embedder import Embedder
from clipvqa.encoders.int8 import Int8Linear, Quantiser
from clipvqa.encoders.open_clip_encoder import OpenClipEncoder, load_parts, settings_of_file
from clipvqa.encoders.passes import within_memory
from clipvqa.encoders.pooling import pooling_of
from clipvqa.encoders.regions import group_patches
from clipvqa.encoders.registry import DEFAULT_MODEL, SIGLIP
from clipvqa.photos.images import open_picture
from clipvqa.store.cache import Cache, NoCache, json_stage, vector_stage
from clipvqa.tables.vocabulary import default_vocabulary

TEXTS = ["a cat", "a photo of a small striped cat that looks at the camera, from very close"]


@pytest.fixture(scope="module")
def siglip(cache, hardware):
    return Embedder(SIGLIP, cache, hardware)


def siglip_for_open_clip(source):
    """The tensors of a transformers SigLIP checkpoint under open_clip's names."""
    weights = {"logit_scale": source["logit_scale"][0], "logit_bias": source["logit_bias"][0]}

    def copy(new, old):
        weights.update({f"{new}.{part}": source[f"{old}.{part}"] for part in ("weight", "bias")})

    for n in range(12):
        image, text = f"visual.trunk.blocks.{n}", f"text.transformer.resblocks.{n}"
        old_image, old_text = (f"{tower}_model.encoder.layers.{n}" for tower in ("vision", "text"))
        for part in ("weight", "bias"):
            for new, old in ((f"{image}.attn.qkv.{part}", old_image), (f"{text}.attn.in_proj_{part}", old_text)):
                weights[new] = torch.cat([source[f"{old}.self_attn.{x}_proj.{part}"] for x in "qkv"])
        for old, in_image, in_text in [
            ("layer_norm1", "norm1", "ln_1"),
            ("layer_norm2", "norm2", "ln_2"),
            ("self_attn.out_proj", "attn.proj", "attn.out_proj"),
            ("mlp.fc1", "mlp.fc1", "mlp.c_fc"),
            ("mlp.fc2", "mlp.fc2", "mlp.c_proj"),
        ]:
            copy(f"{image}.{in_image}", f"{old_image}.{old}")
            copy(f"{text}.{in_text}", f"{old_text}.{old}")
    pool, head = "visual.trunk.attn_pool", "vision_model.head"
    for part in ("weight", "bias"):
        joined = source[f"{head}.attention.in_proj_{part}"]
        weights[f"{pool}.q.{part}"], weights[f"{pool}.kv.{part}"] = joined[:768].clone(), joined[768:].clone()
    for new, old in {
        "proj": "attention.out_proj",
        "norm": "layernorm",
        "mlp.fc1": "mlp.fc1",
        "mlp.fc2": "mlp.fc2",
    }.items():
        copy(f"{pool}.{new}", f"{head}.{old}")
    copy("visual.trunk.patch_embed.proj", "vision_model.embeddings.patch_embedding")
    copy("visual.trunk.norm", "vision_model.post_layernorm")
    copy("text.ln_final", "text_model.final_layer_norm")
    copy("text.text_projection", "text_model.head")
    return weights | {
        f"{pool}.latent": source[f"{head}.probe"],
        "visual.trunk.pos_embed": source["vision_model.embeddings.position_embedding.weight"][None],
        "text.token_embedding.weight": source["text_model.embeddings.token_embedding.weight"],
        "text.positional_embedding": source["text_model.embeddings.position_embedding.weight"],
    }


def test_open_clip_with_the_siglip_tensors_equals_transformers(siglip, cache, hardware, photos, tmp_path):
    source = siglip.model.path
    copy_siglip_tokenizer(tmp_path)
    weights = siglip_for_open_clip(load_file(source / "model.safetensors"))
    preprocess = {"mean": [0.5] * 3, "std": [0.5] * 3, "interpolation": "bicubic", "resize_mode": "squash"}
    folder = open_clip_folder(tmp_path, open_clip.get_model_config("ViT-B-16-SigLIP"), weights, preprocess)
    other = Embedder(folder, cache, hardware)
    pictures = [open_picture(photos / name) for name in ("cat.jpg", "bus.png")]
    assert isinstance(other.encoder, OpenClipEncoder)
    assert other.tokens(TEXTS) == siglip.tokens(TEXTS)
    text = (other.embed_texts(TEXTS) * siglip.embed_texts(TEXTS)).sum(1)
    image = [
        a[0] @ b[0] for a, b in zip(other.photos.of(pictures).vectors, siglip.photos.of(pictures).vectors, strict=True)
    ]
    assert min(*text, *image) > 0.9999


@pytest.mark.parametrize("size", [(1, 1), (224, 224), (500, 37)])
def test_siglips_pixels_are_those_of_its_own_processor(siglip, photos, size):
    image = Image.open(photos / "cat.jpg").resize(size)
    expected = siglip.encoder.processor(images=image, return_tensors="pt").pixel_values[0]
    assert torch.equal(siglip.encoder.preprocess(image), expected)


def test_workers_keep_the_order_of_photos_and_faults_and_the_number_of_threads(models, hardware, swatches):
    pictures = [open_picture(b"no image" if n % 7 == 3 else path) for n, (path, _) in enumerate(swatches)]
    embedder, threads = Embedder(models["clip"], NoCache(), hardware), torch.get_num_threads()
    torch.set_num_threads(3)
    try:
        found = [getattr(own, "vectors", own) for own in embedder.photos.encode(pictures)]
        assert torch.get_num_threads() == 3
    finally:
        torch.set_num_threads(threads)
    for together, picture in zip(found, pictures, strict=True):
        (alone,) = (getattr(own, "vectors", own) for own in embedder.photos.encode([picture]))
        assert str(together) == str(alone) if isinstance(alone, Exception) else np.allclose(together, alone, atol=1e-5)


def test_rounding_moves_no_patch_to_another_region():
    torch.manual_seed(0)
    patches = torch.randn(200, 36, 6)  # with so few, many groups are pairs
    groups, rounded_otherwise = (group_patches(own) for own in (patches, patches * 3))
    assert (groups.sum(2) == 2).any()
    assert torch.equal(groups, rounded_otherwise)


def test_a_region_shows_a_small_thing_better_than_the_whole_image(siglip, photos):
    scene = Image.open(photos / "rocket.jpg")
    scene.paste(Image.open(photos / "cat.jpg").resize((150, 100)), (20, 20))
    (views,) = siglip.photos.of([open_picture(scene)]).vectors
    cat, horse = siglip.embed_texts(["a photo of a cat", "a photo of a horse"]) @ views.T
    assert views.shape == (17, 768)
    assert cat[1:].max() > max(cat[0], horse.max()) + 0.01


def test_a_prompt_embeds_in_a_batch_as_it_does_alone(siglip):
    together = siglip._encode_texts(TEXTS)
    np.testing.assert_allclose(together, [siglip._encode_texts([text])[0] for text in TEXTS], atol=1e-5)


@pytest.mark.parametrize("tower", ["vit", "resnet"])
def test_small_open_clip_models_answer(tower, photos, tmp_path):
    pipeline = Pipeline(model=open_clip_folder(tmp_path, *tiny_open_clip(tower)))
    result = pipeline.answer(photos / "cat.jpg", "What is it?", choices="cat,dog", template="A [mask].")
    assert sorted(c.answer for c in result.candidates) == ["cat", "dog"]
    assert sum(c.confidence for c in result.candidates) == pytest.approx(1, abs=1e-5)
    with pytest.raises(ClipVQAError, match="at most 77"):
        pipeline.answer(photos / "cat.jpg", "What is it?", choices="cat,dog", template="very " * 80 + "[mask]")


def test_missing_weights_are_an_error(cache, hardware, tmp_path):
    config, weights = tiny_open_clip("vit")
    del weights["visual.proj"]
    with pytest.raises(ClipVQAError, match="Can't load the model"):
        Embedder(open_clip_folder(tmp_path, config, weights), cache, hardware).tokens(["a"])


def test_the_openai_tag_brings_quick_gelu(tmp_path):
    save_file(open_clip.create_model("ViT-B-16").half().state_dict(), tmp_path / "w.safetensors")
    encoder = OpenClipEncoder(
        *load_parts("ViT-B-16", "openai", tmp_path / "w.safetensors"), torch.device("cpu"), torch.float32
    )
    activations = {type(module).__name__ for module in encoder.model.modules() if "GELU" in type(module).__name__}
    assert activations == {"QuickGELU"}


def test_a_transformers_clip_is_cut_at_its_end_token_without_change(cache, hardware, tmp_path):
    clip = Embedder(tiny_model("clip", tmp_path), cache, hardware)
    tokenizer = AutoTokenizer.from_pretrained(clip.model.path)
    padded = tokenizer(TEXTS, padding="max_length", max_length=77, return_tensors="pt")
    expected = torch.nn.functional.normalize(clip.load().model.get_text_features(**padded).pooler_output)
    np.testing.assert_allclose(clip.embed_texts(TEXTS), expected, atol=1e-5)


@pytest.mark.parametrize(("precision", "tolerance"), [("fp32", 1e-6), ("bf16", 3e-3)])
def test_a_few_texts_load_no_model_and_get_the_vectors_of_transformers(cache, precision, tolerance):
    embedder, texts = Embedder(DEFAULT_MODEL, cache, Hardware(cache, "cpu", precision)), ["A café's 猫", "cat " * 62]
    texts = texts if precision == "fp32" else texts[:1]  # bf16 may be emulated
    found = embedder._encode_texts(texts)
    with pytest.raises(ClipVQAError, match="at most 64"):
        embedder.embed_texts(["cat " * 64])
    assert "encoder" not in vars(embedder)
    assert embedder.encoder.context_length == 64
    np.testing.assert_allclose(found, embedder._encode_texts(texts), atol=tolerance)


def test_only_the_tower_that_runs_is_packed(models, hardware):
    embedder = Embedder(models["siglip"], NoCache(), hardware)
    embedder.embed_texts(TEXTS)
    assert list(embedder.encoder._to_pack) == [embedder.encoder.model.vision_model]
    assert "processor" not in vars(embedder.encoder)


def test_siglip_2s_tokens_are_those_of_transformers(cache, hardware):
    embedder = Embedder(DEFAULT_MODEL, cache, hardware)
    tokenizer = AutoTokenizer.from_pretrained(embedder.model.path)
    texts = [*default_vocabulary(), "", "a café's 1.5 [m]  sign,\n猫 🐕"]
    assert list(map(embedder.encoder.tokenize, texts)) == tokenizer([text.lower() for text in texts]).input_ids
    assert embedder.encoder._padding == tokenizer.pad_token_id


def test_siglip_2s_tokenizer_gives_the_same_tokens_after_transformers_saved_it_again(models, cache, hardware, tmp_path):
    """A small one with SigLIP 2's settings, since the real one takes many seconds to build."""
    for name in ("config.json", "preprocessor_config.json", "model.safetensors"):
        shutil.copy(Path(models["siglip"], name), tmp_path)
    pieces = {"model_type": "bpe", "vocab_size": 40, "pad_id": 0, "eos_id": 1, "bos_id": 2, "unk_id": 3}
    with (tmp_path / "tokenizer.model").open("wb") as file:
        SentencePieceTrainer.train(sentence_iterator=iter(TEXTS), model_writer=file, add_dummy_prefix=False, **pieces)
    settings = {"tokenizer_class": "GemmaTokenizer", "add_bos_token": False, "add_eos_token": True}
    (tmp_path / "tokenizer_config.json").write_text(json.dumps(settings))
    expected = Embedder(str(tmp_path), cache, hardware).embed_texts(TEXTS)
    tokenizer = AutoTokenizer.from_pretrained(tmp_path)
    tokenizer.save_pretrained(tmp_path)
    embedder = Embedder(str(tmp_path), cache, hardware)
    assert embedder.tokens(TEXTS) == tokenizer(TEXTS).input_ids
    np.testing.assert_allclose(embedder.embed_texts(TEXTS), expected, atol=1e-6)


def test_tokens_and_text_vectors_of_the_release_that_could_misread_a_tokenizer_are_not_used(models, tmp_path, hardware):
    cache, wrong = Cache(tmp_path), np.zeros(16, np.float32)
    embedder = Embedder(models["siglip"], cache, hardware)
    cache.through(json_stage("tokens", 1), embedder.model.revision, ["a cat"], lambda _: [[0]])
    cache.through(vector_stage("text vectors", 1), embedder._settings["text"], ["a cat"], lambda _: [wrong])
    assert embedder.tokens(["a cat"]) == [embedder.encoder.tokenize("a cat")]
    assert np.linalg.norm(embedder.embed_texts(["a cat"])) == pytest.approx(1)


def test_a_model_loads_where_sentencepiece_cannot_open_a_path_with_an_accent(models, hardware, tmp_path, monkeypatch):
    expected, load = Embedder(models["siglip"], NoCache(), hardware).tokens(TEXTS), SentencePieceProcessor.LoadFromFile

    def as_on_windows(self, path):
        return load(self, str(path).encode().decode("cp1252"))

    monkeypatch.setattr(SentencePieceProcessor, "LoadFromFile", as_on_windows)
    folder = shutil.copytree(models["siglip"], tmp_path / "José")
    assert Embedder(str(folder), NoCache(), hardware).tokens(TEXTS) == expected
    assert SentencePieceProcessor.LoadFromFile is as_on_windows


def test_no_layer_is_swapped_for_a_kernel_from_the_hub(siglip):
    assert not siglip.encoder.model.use_kernels


def test_t5_never_runs_in_fp16(tmp_path):
    assert Hardware(Cache(tmp_path), "cpu", "fp16").t5_precision in ("fp32", "bf16")


@pytest.mark.parametrize(
    ("native", "limit", "precision"),
    [
        ("avx512_bf16", "", "bf16"),
        ("amx_bf16", "", "bf16"),
        ("avx512_f", "", "fp32"),
        ("avx512_bf16", "AVX2", "fp32"),
        ("avx512_bf16", "avx512_core_vnni", "fp32"),
        ("avx512_bf16", "AVX512_CORE_BF16", "bf16"),
    ],
)
def test_bf16_is_chosen_only_where_it_is_native(tmp_path, monkeypatch, native, limit, precision):
    monkeypatch.setattr(torch.cpu, "get_capabilities", lambda: {native: True})
    monkeypatch.setenv("ONEDNN_MAX_CPU_ISA", limit)
    assert Hardware(Cache(tmp_path), "cpu").precision == precision
    assert has_bf16(torch.device("cpu")) == (precision == "bf16")  # which decides whether layers are packed


def test_when_the_gpu_is_gone_the_models_compute_in_fp32_and_its_index_stays_in_use(models, tmp_path, monkeypatch):
    monkeypatch.setattr(torch.cpu, "get_capabilities", dict)
    monkeypatch.setattr(torch.cuda, "get_device_capability", lambda _: (8, 0))
    monkeypatch.setattr(torch.cuda, "is_available", lambda: False)
    monkeypatch.setattr(torch.backends.mps, "is_available", lambda: False)
    before, after = (Embedder(models["clip"], Cache(tmp_path), Hardware(Cache(tmp_path))) for _ in range(2))
    vars(before.hardware)["device"] = torch.device("cuda")
    assert before.hardware.precision == "bf16"
    assert (after.photos.catalog.folder, "device" in vars(after.hardware)) == (before.photos.catalog.folder, False)
    assert {parameter.dtype for parameter in after.load().model.parameters()} == {torch.float32}
    assert after.hardware.t5_precision == "fp32"


def test_a_checkpoint_in_half_precision_computes_in_the_precision_that_is_asked_for(cache, hardware, tmp_path):
    Embedder(tiny_model("clip", tmp_path / "whole"), cache, hardware).load().model.half().save_pretrained(
        tiny_model("clip", tmp_path / "half")
    )
    assert '"dtype": "float16"' in (tmp_path / "half" / "config.json").read_text()
    assert Embedder(str(tmp_path / "half"), cache, hardware).load().model.dtype == torch.float32


def test_bf16_has_its_own_entries_close_to_fp32(siglip, cache):
    half = Embedder(SIGLIP, cache, Hardware(cache, "cpu", "bf16"))
    exact, rounded = (embedder.embed_texts(TEXTS[:1])[0] for embedder in (siglip, half))
    assert not np.array_equal(exact, rounded)
    assert exact @ rounded > 0.999


on_x86 = pytest.mark.skipif(not has_onednn(torch.device("cpu")), reason="int8 is for x86.")


@on_x86
def test_int8_has_its_own_entries_close_to_fp32_whatever_the_batch(siglip, cache, photos):
    quick = Embedder(SIGLIP, cache, Hardware(cache, "cpu", "int8"))
    pictures = [open_picture(photos / name) for name in ("cat.jpg", "rocket.jpg")]
    exact, rounded = (np.array(embedder.photos.of(pictures).vectors)[:, 0] for embedder in (siglip, quick))
    # A change of one in a million tips roundings and moves these cosines by 0.003, so processors differ by as much.
    assert all(0.99 < cosine < 0.9999 for cosine in (exact * rounded).sum(1))
    assert quick.photos.encode(pictures[:1])[0].vectors[0] @ rounded[0] > 0.998


@on_x86
def test_int8_products_of_the_largest_values_do_not_overflow():
    signs = torch.randint(2, (16, 768), generator=torch.Generator().manual_seed(0)) * 2.0 - 1
    signs[0] = 1
    linear = torch.nn.Linear(768, 16, bias=False)
    linear.weight.data = signs
    torch.testing.assert_close(Int8Linear(linear, Quantiser())(signs), signs @ signs.T, atol=0.01, rtol=0)


@pytest.mark.parametrize(
    ("fault", "advice"),
    [
        (torch.OutOfMemoryError(), "--device cpu"),
        (RuntimeError("MPS backend out of memory"), "--device cpu"),
        (RuntimeError("DefaultCPUAllocator: not enough memory: you tried to allocate 9 bytes."), "a smaller model"),
        (MemoryError(), "a smaller model"),
    ],
)
def test_a_device_that_runs_out_of_memory_gets_smaller_batches(tmp_path, hardware, caplog, fault, advice):
    model, texts, room = tiny_model("vit", tmp_path), [f"{n} cats" for n in range(12)], 3
    expected = Embedder(model, NoCache(), hardware).embed_texts(texts)
    embedder = Embedder(model, NoCache(), hardware)
    encode = embedder.encoder.encode_text

    def cramped(batch):
        if len(batch) > room:
            raise fault
        return encode(batch)

    embedder.encoder.encode_text = cramped
    assert embedder.embed_texts(texts) == pytest.approx(expected, abs=1e-5)
    assert "shrinks to 3" in caplog.text
    room = 0
    with pytest.raises(ClipVQAError, match=advice):
        embedder.embed_texts(texts)


@pytest.mark.parametrize("allocate", [torch.empty, np.empty])
def test_work_that_the_processor_has_no_memory_for_is_a_clear_error(allocate):
    with pytest.raises(ClipVQAError, match="doesn't fit in this machine's memory"), within_memory("The model"):
        allocate(1 << 58)


def test_a_gpu_without_kernels_is_passed_over(monkeypatch, caplog):
    def no_kernel(*_, **__):
        raise RuntimeError("CUDA error: no kernel image is available for execution on the device")

    monkeypatch.setattr(torch.cuda, "is_available", lambda: True)
    monkeypatch.setattr(torch, "ones", no_kernel)
    assert (Hardware(NoCache()).device.type, "no kernel image" in caplog.text) == ("cpu", True)
    with pytest.raises(ClipVQAError, match="no kernel image"):
        _ = Hardware(NoCache(), "cuda").device


def test_a_file_of_weights_gets_its_checkpoints_settings(tmp_path, caplog):
    siglip = settings_of_file("ViT-B-16-SigLIP", Path("mine.pt"))
    assert (siglip["mean"], siglip["resize_mode"]) == ((0.5,) * 3, "squash")
    assert settings_of_file("ViT-B-16", Path("vit_base_patch16_clip_224.openai/model.pt"))["quick_gelu"]
    assert not caplog.text
    assert "quick_gelu" not in settings_of_file("ViT-B-16", Path("mine.pt"))
    assert "differ in quick_gelu" in caplog.text
    config = {"model_cfg": {"quick_gelu": True}, "preprocess_cfg": {"mean": [0, 0, 0]}}
    (tmp_path / "open_clip_config.json").write_text(json.dumps(config))
    assert settings_of_file("ViT-B-16", tmp_path / "mine.pt") == {"quick_gelu": True, "mean": [0, 0, 0]}


@pytest.mark.parametrize("name", ["PE-Core-T-16-384", "coca_ViT-B-32"])
def test_the_heat_map_of_models_that_pool_otherwise(name, photos, tmp_path):
    config = open_clip.get_model_config(name)
    config["vision_cfg"] |= {"layers": 1} if "coca" in name else {}
    for part in {"text_cfg", "multimodal_cfg"} & config.keys():
        config[part]["layers"] = 1
    weights = open_clip.create_model(name, **{key: config[key] for key in config if key.endswith("_cfg")}).state_dict()
    pipeline = Pipeline(model=open_clip_folder(tmp_path, config, weights), precision="fp32")
    answer = pipeline.answer(photos / "cat.jpg", "What is it?", choices="cat,dog", template="a [mask]")
    assert pipeline.heatmap(photos / "cat.jpg", answer).size == Image.open(photos / "cat.jpg").size
    encoder = pipeline.recipe.embedder.encoder
    with (pooling := pooling_of(encoder.model)).watching() as seen:
        whole = encoder.encode_views(torch.randn(1, 3, *[config["vision_cfg"]["image_size"]] * 2))[0][:, 0]
    read = pooling.read(pooling.split(seen[0])[0], seen[0])
    torch.testing.assert_close(read / read.norm(), whole / whole.norm(), atol=1e-4, rtol=1e-3)  # CoCa's is normalised


@pytest.mark.parametrize("architecture", ["clip", "siglip"])
def test_the_table_of_tokens_is_not_copied_into_bf16_and_gives_the_same_vectors(models, architecture):
    encoder = Embedder(models[architecture], NoCache(), Hardware(NoCache(), "cpu", "bf16")).load()
    exact = [name for name, parameter in encoder.model.named_parameters() if parameter.dtype == torch.float32]
    assert exact == ["text_model.embeddings.token_embedding.weight"]
    found = encoder.encode_text(TEXTS[:1])
    encoder.model.bfloat16()
    assert found.dtype == torch.bfloat16
    assert torch.equal(found, encoder.encode_text(TEXTS[:1]))
