"""The default models' architectures with random weights, and a tokenizer made on the spot. Nothing is downloaded."""

from pathlib import Path

import torch
import transformers
from tokenizers import Tokenizer, models, pre_tokenizers, processors, trainers

from clipvqa.tables.vocabulary import default_vocabulary

_SPECIAL = ["<pad>", "</s>", "<extra_id_0>", "<extra_id_1>"]
_TOKENS = 8000


def random_models(folder: Path, tiny: bool = False) -> dict[str, str]:
    """Pipeline's options for SigLIP 2 base, Flan-T5-base and OWL-ViT B/32. They take 3 GB, unless they are `tiny`."""
    siglip, t5, owl = folder / "siglip2", folder / "flan-t5", folder / "owlvit"
    torch.manual_seed(0)
    narrow = {"hidden_size": 24, "intermediate_size": 24} if tiny else {}
    text = narrow | {"vocab_size": _TOKENS if tiny else 256_000, "bos_token_id": None, "eos_token_id": 1}
    config = transformers.SiglipConfig(text_config=text, vision_config=narrow | {"image_size": 64 if tiny else 224})
    transformers.SiglipModel(config).save_pretrained(siglip)
    size = dict.fromkeys(("height", "width"), config.vision_config.image_size)
    transformers.SiglipImageProcessor(size=size).save_pretrained(siglip)
    sizes = (_TOKENS, 16, 8, 16, 2, 2) if tiny else (32_128, 768, 64, 2048, 12, 12)
    shape = dict(zip(("vocab_size", "d_model", "d_kv", "d_ff", "num_layers", "num_heads"), sizes, strict=True))
    flan = {"feed_forward_proj": "gated-gelu", "tie_word_embeddings": False, "decoder_start_token_id": 0}
    transformers.T5ForConditionalGeneration(transformers.T5Config(**shape, **flan)).save_pretrained(t5)
    towers = {
        "text_config": narrow | {"vocab_size": _TOKENS},
        "vision_config": narrow | {"image_size": 64 if tiny else 768},
    }
    config = transformers.OwlViTConfig(**towers, projection_dim=24 if tiny else 512)
    transformers.OwlViTForObjectDetection(config).save_pretrained(owl)
    size = dict.fromkeys(("height", "width"), config.vision_config.image_size)
    transformers.OwlViTImageProcessor(size=size).save_pretrained(owl)
    tokenizer = _tokenizer()
    for model in (siglip, t5, owl):
        tokenizer.save_pretrained(model)
    paths = {"model": str(siglip), "t5": str(t5), "detector": str(owl)}
    return paths | {"template_method": "t5"}  # the parser would be a download


def _tokenizer():
    """Pairs of bytes, learned from the answers, so that an answer has about as many tokens as it usually does."""
    pairs = Tokenizer(models.BPE())
    pairs.pre_tokenizer = pre_tokenizers.ByteLevel()
    alphabet = pre_tokenizers.ByteLevel.alphabet()
    trainer = trainers.BpeTrainer(
        vocab_size=_TOKENS, special_tokens=_SPECIAL, initial_alphabet=alphabet, show_progress=False
    )
    pairs.train_from_iterator(default_vocabulary(), trainer)
    pairs.post_processor = processors.TemplateProcessing("$A </s>", special_tokens=[("</s>", 1)])
    return transformers.PreTrainedTokenizerFast(tokenizer_object=pairs, pad_token="<pad>", eos_token="</s>")
