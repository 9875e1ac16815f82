"""Decoding image files and arrays, in all their modes, to upright 8-bit RGB."""

import functools
import io
import re
import threading
import warnings
from collections.abc import Iterator
from contextlib import contextmanager, suppress

import numpy as np
from PIL import ExifTags, Image, UnidentifiedImageError

from cdelib.data import limits
from cdelib.data.media.faults import CUT_SHORT, HEAD_BYTES, FrameError, dead_download
from cdelib.data.media.scale import NEARLY_BLACK, nearly_black, to_bytes

WARNING = "cdelib warning"  # the key in an image's `info` for the end of a sentence about it
HDR = "is HDR (PQ or HLG), so its colours come out washed out. Export it as SDR, or record with HDR turned off."
_DEEP = "cdelib 16-bit"  # marks colour that Pillow has cut to its upper 8 bits
# The first colour description of a PNG, HEIC or AVIF file, with the number of its transfer curve.
_COLOUR = re.compile(rb"cICP.(.)|colrnclx...(.)|colrprof", re.DOTALL)
_TURNS = {
    2: Image.Transpose.FLIP_LEFT_RIGHT,
    3: Image.Transpose.ROTATE_180,
    4: Image.Transpose.FLIP_TOP_BOTTOM,
    5: Image.Transpose.TRANSPOSE,
    6: Image.Transpose.ROTATE_270,
    7: Image.Transpose.TRANSVERSE,
    8: Image.Transpose.ROTATE_90,
}
_SIGNATURES = (b"\xff\xd8\xff", b"\x89PNG", b"II*\0", b"MM\0*", b"RIFF", b"GIF8")
_HEIF_BRANDS = (b"heic", b"heix", b"heim", b"heis", b"hevc", b"hevx", b"mif1", b"msf1")
_warnings_lock = threading.Lock()


@contextmanager
def _without_warnings() -> Iterator[None]:
    """Pillow warns of odd metadata and of large images. The filters are shared by threads, hence the lock."""
    with _warnings_lock, warnings.catch_warnings():
        warnings.simplefilter("ignore")
        yield


@functools.cache
def _register_heif() -> None:
    import pillow_heif

    pillow_heif.register_heif_opener()


def decode_image(content: bytes, label: str) -> Image.Image:
    """The upright picture in a file's bytes, still in the mode that it was stored in."""
    if cause := dead_download(content[:HEAD_BYTES]):
        raise FrameError(f"{label} {cause}")
    if content.startswith((b"%!PS", b"\xc5\xd0\xd3\xc6")):  # Pillow would hand this to Ghostscript to run
        raise FrameError(f"{label} is a PostScript program. Export it as PNG or JPEG.")
    try:
        with _without_warnings():
            if content[8:12] in _HEIF_BRANDS:
                _register_heif()
            image = Image.open(io.BytesIO(content))
        if image.width * image.height > limits.MAX_IMAGE_PIXELS:
            raise Image.DecompressionBombError
        load(image)
    except Image.DecompressionBombError as error:
        limit = f"{limits.MAX_IMAGE_PIXELS / 1e6:g} megapixels"
        raise FrameError(f"{label} is larger than the limit of {limit}. Scale it down.", "too-large") from error
    except MemoryError:
        raise
    except Exception as error:  # each of Pillow's decoders has errors of its own
        raise FrameError(f"{label} {_why_unreadable(content, error)}") from error
    colour = _COLOUR.search(content[:4096]) if image.format in ("PNG", "HEIF", "AVIF") else None
    if colour and (colour[1] or colour[2]) in (b"\x10", b"\x12"):
        image.info[WARNING] = HDR
    return upright(image)


def load(image: Image.Image) -> None:
    """Pillow brings other depths to 8 bits, but not their transparent colour, and then forgets the depth."""
    stored, clear = str(getattr(image, "tile", "")), image.info.get("transparency")
    image.load()
    if re.search(r"(RGB.?|LA);16[BLN]|'RGB', \d{4,5}\)", stored):
        image.info[_DEEP] = True
        if isinstance(clear, tuple):
            image.info["transparency"] = tuple(value >> 8 for value in clear)
    elif (shallow := re.search(r"'L;([24])'", stored)) and clear is not None and clear < 2 ** int(shallow[1]):
        image.info["transparency"] = clear * 255 // (2 ** int(shallow[1]) - 1)


def _why_unreadable(content: bytes, error: Exception) -> str:
    if "truncated" in str(error).lower():
        return CUT_SHORT
    looks_like_image = content.startswith(_SIGNATURES) or content[8:12] in _HEIF_BRANDS
    if isinstance(error, UnidentifiedImageError) and not looks_like_image:
        return "is not an image in a known format. Use JPEG, PNG, WebP, HEIC or TIFF."
    return "is damaged or truncated, as an unfinished download or copy leaves it. Download or copy it again."


def upright(image: Image.Image) -> Image.Image:
    """Apply the EXIF orientation of a loaded image.

    Pillow's exif_transpose also rewrites the metadata, which fails on the faulty tags that cameras write.
    """
    turn = None
    with _without_warnings(), suppress(Exception):
        turn = _TURNS.get(image.getexif().get(ExifTags.Base.Orientation, 1))
    return image if turn is None else image.transpose(turn)


def to_rgb(image: Image.Image) -> Image.Image:
    """A new RGB image, whose only metadata is a WARNING, so that no one turns it twice. Transparent parts are white."""
    if not image.width or not image.height:
        raise FrameError("The image has no pixels.")
    warning, deep = image.info.get(WARNING), image.info.get(_DEEP)
    if image.mode.startswith(("I", "F")):  # Pillow's own conversion clips these at 255
        image, dark = _grey_bytes(image)
        warning = warning or dark
    elif deep and np.asarray(image.convert("RGB")).max() <= NEARLY_BLACK:
        warning = nearly_black("16-bit", 65535)
    if image.has_transparency_data:
        image = Image.alpha_composite(Image.new("RGBA", image.size, "white"), image.convert("RGBA"))
    elif image.mode == "CMYK" and image.info.get("icc_profile"):
        image = _through_profile(image)
    rgb = image.convert("RGB")
    rgb.info = {WARNING: warning} if warning else {}
    return rgb


def _grey_bytes(image: Image.Image) -> tuple[Image.Image, str]:
    tags = getattr(image, "tag_v2", {})  # other formats are at 16 bits once Pillow has read them
    signed = tags.get(ExifTags.Base.SampleFormat, (1,))[0] == 2
    bits = tags.get(ExifTags.Base.BitsPerSample, (16,))[0] - signed
    values = np.asarray(image)[..., None]
    if bits == 32 and image.mode == "I":  # Pillow has no unsigned mode of this depth
        values = values.view(np.uint32)
    grey, warning = to_bytes(values, None if image.mode == "F" else 2**bits - 1)
    if tags.get(ExifTags.Base.PhotometricInterpretation) == 0:  # white is zero, as in X-ray scans
        grey = 255 - grey
    return Image.fromarray(np.dstack([grey, alpha_of(image)]) if image.has_transparency_data else grey[..., 0]), warning


def alpha_of(image: Image.Image) -> np.ndarray:
    if image.mode.startswith(("I", "F")):
        return np.asarray((np.asarray(image) != image.info["transparency"]) * np.uint8(255))
    return np.asarray(image.convert("RGBA").getchannel("A"))


def _through_profile(image: Image.Image) -> Image.Image:
    from PIL import ImageCms

    try:
        inks = ImageCms.ImageCmsProfile(io.BytesIO(image.info["icc_profile"]))
        return ImageCms.profileToProfile(image, inks, ImageCms.createProfile("sRGB"), outputMode="RGB") or image
    except (OSError, ImageCms.PyCMSError):
        return image  # the plain formula is near enough where the profile is faulty
