"""Trained VQA models to time against: transformers' own code and base sizes, with random weights.

They are handed pixels and token ids, so their times leave out loading, decoding and tokenizing.
"""

import torch
from transformers import BlipConfig, BlipForQuestionAnswering, ViltConfig, ViltForQuestionAnswering

QUESTION_TOKENS = 9  # a six-word question, its question mark and two special tokens
ANSWER_TOKENS = 2  # one word and the end


def token_ids(questions: int, device: torch.device) -> torch.Tensor:
    return torch.randint(1000, 20000, (questions, QUESTION_TOKENS), device=device)


class Vilt:
    def __init__(self, device: torch.device, dtype: torch.dtype) -> None:
        self.model = ViltForQuestionAnswering(ViltConfig(num_labels=3129)).to(device, dtype).eval()
        self.pixels = torch.randn(1, 3, 384, 512, device=device, dtype=dtype)

    @torch.inference_mode()
    def answer_one_photo(self, questions: int) -> None:
        pixels = self.pixels.expand(questions, -1, -1, -1)
        self.model(input_ids=token_ids(questions, self.model.device), pixel_values=pixels).logits.cpu()


class Blip:
    """The steps of its `generate`, but with the image encoded once for all questions."""

    def __init__(self, device: torch.device, dtype: torch.dtype) -> None:
        config = BlipConfig(text_config={"num_attention_heads": 12}, vision_config={"initializer_range": 0.02})
        self.model = BlipForQuestionAnswering(config).to(device, dtype).eval()
        self.pixels = torch.randn(1, 3, 384, 384, device=device, dtype=dtype)

    @torch.inference_mode()
    def answer_one_photo(self, questions: int) -> None:
        image = self.model.vision_model(pixel_values=self.pixels)[0].expand(questions, -1, -1)
        asked = self.model.text_encoder(input_ids=token_ids(questions, self.model.device), encoder_hidden_states=image)[
            0
        ]
        self.model.text_decoder.generate(
            input_ids=torch.full((questions, 1), self.model.decoder_start_token_id, device=self.model.device),
            encoder_hidden_states=asked,
            min_new_tokens=ANSWER_TOKENS,
            max_new_tokens=ANSWER_TOKENS,
        ).cpu()
