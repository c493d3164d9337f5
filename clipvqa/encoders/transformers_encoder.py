"""CLIP and SigLIP checkpoints in the transformers format."""

from collections.abc import Sequence

import torch
from PIL.Image import Image
from transformers import AutoImageProcessor, AutoModel, AutoTokenizer

from clipvqa.checkpoints import Checkpoint, load_whole
from clipvqa.encoders.regions import pool_regions


class TransformersEncoder:
    def __init__(self, checkpoint: Checkpoint, device: torch.device, dtype: torch.dtype) -> None:
        self.model = load_whole(AutoModel, checkpoint, dtype).to(device)
        self.tokenizer = AutoTokenizer.from_pretrained(checkpoint.path)
        self.processor = AutoImageProcessor.from_pretrained(checkpoint.path, backend="pil")
        self.context_length: int = self.model.config.text_config.max_position_embeddings
        self._causal = self.model.config.model_type == "clip"

    def tokenize(self, text: str) -> list[int]:
        return list(self.tokenizer(text.lower(), verbose=False).input_ids)

    def preprocess(self, image: Image) -> torch.Tensor:
        return torch.as_tensor(self.processor(images=image, return_tensors="pt").pixel_values[0])

    def encode_text(self, texts: Sequence[str]) -> torch.Tensor:
        rows = [self.tokenize(text) for text in texts]
        # A causal tower never sees its padding. SigLIP does: it was trained on full rows, with no attention mask.
        length = max(map(len, rows)) if self._causal else self.context_length
        ids = torch.tensor([row + [self.tokenizer.pad_token_id] * (length - len(row)) for row in rows])
        return torch.as_tensor(self.model.get_text_features(input_ids=ids.to(self.model.device)).pooler_output)

    def encode_image(self, pixels: torch.Tensor) -> torch.Tensor:
        pixels = pixels.to(self.model.device, self.model.dtype)
        output = self.model.get_image_features(pixel_values=pixels)
        views = [output.pooler_output[:, None]]
        if self.model.config.model_type == "siglip":
            views.append(pool_regions(self.model.vision_model.head, output.last_hidden_state))
        return torch.cat(views, 1)
