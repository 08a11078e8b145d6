"""Sends a picture with a prompt, on the back ends that really pass one on."""

import json
from functools import lru_cache
from io import BytesIO
from typing import Any

from lm_eval_idiomalign.models.back_end import BackEnd, Context


def attach(back_end: BackEnd, context: Context, picture: bytes) -> tuple[Context, dict[str, Any] | None]:
    """The context to send, and the request's third argument if the picture is not inside it."""
    if not back_end.is_api:
        return context, {"visual": [_image(picture)]}
    from lm_eval.models.api_models import JsonChatStr

    # Done here, not by the back end, so that a reply can be matched to the context it reports.
    *earlier, last = json.loads(context.prompt)
    content = [_image_part(picture), {"type": "text", "text": last["content"]}]
    return JsonChatStr(json.dumps([*earlier, {"role": last["role"], "content": content}])), None


def count_tokens(back_end: BackEnd, context: str, picture: bytes) -> int:
    """A prompt's length with its picture, where the harness cuts by that length."""
    lm = back_end.lm
    if not back_end.is_a("HFMultimodalLM"):
        return back_end.count_tokens(context)
    from lm_eval.models.utils import resize_image

    image = resize_image(_image(picture), lm.image_width, lm.image_height, lm.image_max_side)
    return int(lm.tok_batch_multimodal_encode([context], [[image]])["input_ids"].shape[1])


@lru_cache(maxsize=256)
def _image(picture: bytes) -> Any:
    from PIL import Image

    image = Image.open(BytesIO(picture)).convert("RGBA")
    # Dropping the alpha channel would turn a transparent ground black.
    return Image.alpha_composite(Image.new("RGBA", image.size, "white"), image).convert("RGB")


@lru_cache(maxsize=256)
def _image_part(picture: bytes) -> dict[str, Any]:
    from lm_eval.models.api_models import create_image_prompt

    return create_image_prompt([_image(picture)], [{"content": []}])[0]["content"][0]
