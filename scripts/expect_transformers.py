"""Write tests/encoders/: a tiny random model of each family, some texts and pictures, and transformers' embeddings."""

import json
import shutil
from pathlib import Path
from typing import Any

import numpy as np
import torch
import transformers
from PIL import Image

FOLDER = Path(__file__).parent.parent / "tests/encoders"
SIDE = 32
LONGEST = 40
TEXTS = ["My card is LOST!", "", "où est\nma carte 卡?", "a refund, please " * 10, "ok"]
COLOURS = {"image_mean": [0.4, 0.5, 0.6], "image_std": [0.2, 0.3, 0.4]}
STACK = {"hidden_size": 16, "num_hidden_layers": 2, "num_attention_heads": 2}
LETTERS = "abcdefghijklmnopqrstuvwxyz0123456789"
WORDS = ["[UNK]", "[PAD]", "[CLS]", "[SEP]", *LETTERS, *(f"##{letter}" for letter in LETTERS), "card", "!", ","]
TEXT = STACK | {"vocab_size": len(WORDS), "intermediate_size": 24, "max_position_embeddings": 48, "pad_token_id": 1}
RESNET = {"embedding_size": 8, "depths": [1, 2]}
MODELS: dict[str, Any] = {
    "bert": transformers.BertConfig(**TEXT),
    "roberta": transformers.RobertaConfig(**TEXT, layer_norm_eps=1e-5),
    "distilbert": transformers.DistilBertConfig(
        vocab_size=len(WORDS), dim=16, n_layers=1, n_heads=4, hidden_dim=24, max_position_embeddings=48
    ),
    "vit": transformers.ViTConfig(**STACK, intermediate_size=24, image_size=SIDE, patch_size=8, qkv_bias=False),
    "dinov2": transformers.Dinov2Config(**STACK, mlp_ratio=2, image_size=56, patch_size=8),
    "resnet": transformers.ResNetConfig(**RESNET, hidden_sizes=[16, 24], layer_type="bottleneck"),
    "resnet-basic": transformers.ResNetConfig(**RESNET, hidden_sizes=[8, 16], layer_type="basic"),
}


def write_json(path: Path, content: object) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(json.dumps(content, ensure_ascii=False) + "\n")


def tokenizer_file() -> dict[str, Any]:
    normalizer = {"clean_text": True, "handle_chinese_chars": True, "strip_accents": None, "lowercase": True}
    pieces = {"unk_token": "[UNK]", "continuing_subword_prefix": "##", "max_input_chars_per_word": 100}
    return {
        "version": "1.0",
        # Published files have settings like these, which must not win over the model's own length.
        "truncation": {"direction": "Right", "max_length": 8, "strategy": "LongestFirst", "stride": 0},
        "padding": None,
        "added_tokens": [],
        "normalizer": {"type": "BertNormalizer"} | normalizer,
        "pre_tokenizer": {"type": "BertPreTokenizer"},
        "post_processor": {"type": "BertProcessing", "cls": ["[CLS]", 2], "sep": ["[SEP]", 3]},
        "decoder": None,
        "model": {"type": "WordPiece", "vocab": {word: number for number, word in enumerate(WORDS)}} | pieces,
    }


def embed_texts(model: Any, folder: Path) -> torch.Tensor:
    first_token = folder.name == "roberta"
    write_json(folder / "tokenizer.json", tokenizer_file())
    write_json(folder / "sentence_bert_config.json", {"max_seq_length": LONGEST})
    if first_token:
        write_json(folder / "1_Pooling/config.json", {"pooling_mode_cls_token": True})
    tokenizer = transformers.PreTrainedTokenizerFast(tokenizer_file=str(folder / "tokenizer.json"), pad_token="[PAD]")
    tokens = tokenizer(TEXTS, padding=True, truncation=True, max_length=LONGEST, return_tensors="pt")
    states = model(tokens.input_ids, attention_mask=tokens.attention_mask).last_hidden_state
    return states[:, 0] if first_token else (states * tokens.attention_mask[..., None]).sum(1)


def embed_pictures(model: Any, folder: Path) -> torch.Tensor:
    write_json(folder / "preprocessor_config.json", COLOURS | {"size": SIDE, "resample": 3})
    pictures = [Image.open(path).convert("RGB") for path in sorted((FOLDER / "pictures").iterdir())]
    pixels = np.array([picture.resize((SIDE, SIDE), Image.Resampling.BICUBIC) for picture in pictures]) / 255
    output = model(
        torch.from_numpy((pixels - COLOURS["image_mean"]) / COLOURS["image_std"]).float().permute(0, 3, 1, 2)
    )
    return output.pooler_output.flatten(1) if "resnet" in folder.name else output.last_hidden_state[:, 0]


@torch.no_grad()
def main() -> None:
    torch.manual_seed(0)
    shutil.rmtree(FOLDER, ignore_errors=True)
    (FOLDER / "pictures").mkdir(parents=True)
    rng = np.random.default_rng(0)
    for number, (mode, size) in enumerate([("RGB", (SIDE, SIDE)), ("RGB", (70, 45)), ("L", (12, 20))]):
        blots = Image.fromarray(rng.integers(0, 256, (4, 4, 3), np.uint8))
        blots.resize(size, Image.Resampling.BILINEAR).convert(mode).save(FOLDER / f"pictures/{number}.png")

    expected = {}
    for name, config in MODELS.items():
        model = transformers.AutoModel.from_config(config).eval()
        for key, tensor in model.state_dict().items():
            # As they start, norms and biases would hide a mistake in reading them.
            if tensor.is_floating_point():
                tensor += 0.2 * (torch.rand_like(tensor) if "running_var" in key else torch.randn_like(tensor))
        model.save_pretrained(FOLDER / name)
        embeddings = (embed_texts if "bert" in name else embed_pictures)(model, FOLDER / name)
        expected[name] = torch.nn.functional.normalize(embeddings).double().round(decimals=7).flatten().tolist()
    write_json(FOLDER / "expected.json", {"texts": TEXTS, "embeddings": expected})


if __name__ == "__main__":
    main()
