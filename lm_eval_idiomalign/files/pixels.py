"""Reading a picture as plain pixels."""

import io

from PIL import Image, ImageOps


def plain_picture(data: bytes, longest_side: int) -> Image.Image:
    """Upright, shrunk and on white. Its metadata is dropped, since that can say where a photo was taken."""
    picture = ImageOps.exif_transpose(Image.open(io.BytesIO(data))).convert("RGBA")
    picture.thumbnail((longest_side, longest_side))
    plain = Image.new("RGB", picture.size, "white")
    plain.paste(picture, mask=picture)
    return plain
