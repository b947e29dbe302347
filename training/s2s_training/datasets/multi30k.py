"""Multi30k, German to English, downloaded once into a cache."""

import logging
import os
from pathlib import Path

import pooch

from s2s_export.bundle.spec import Provenance
from s2s_export.errors import InputError
from s2s_export.text.pairs import Pair, PairFiles
from s2s_training.corpus import Corpus

URL = "https://raw.githubusercontent.com/multi30k/dataset/a3d2e0d26b56f3846f66a952536ffed4e401d05a/data/task1/raw/"
SHA256 = {
    "train.de.gz": "726e39b2fa9eb9ffb6dc763fb35a179f80fae06ffc5d28b6ace5faa883de28a6",
    "train.en.gz": "d79cfa999dd4c51d2cb42499b6796d5a882c3a8a961923c25a898c90f8bbd56f",
    "val.de.gz": "f0cba2f995189cf5770f29a8a9a537a3ad3f51657ad873405082ff6863a5e75a",
    "val.en.gz": "14f7d25ddd868909a9213e361768460edcacdd6ab9d1e77b92560dc10c10dc28",
    "test_2016_flickr.de.gz": "9204244e408ccb38d2a55cfcd344df15005fc42a07a6e55ca6c52b6ababb8cc8",
    "test_2016_flickr.en.gz": "611d361c6334bc7246101d48097c13cf5c4413c5befc793cc629934359d532d9",
}
PROVENANCE = Provenance(
    data="Multi30k, German to English, with its 2016 test set (Desmond Elliott, Stella Frank, Khalil Sima'an "
    "and Lucia Specia, 2016; github.com/multi30k/dataset)",
    terms="Non-commercial research and education only, as for Multi30k",
    domain="It knows image captions and little else: one short descriptive sentence a line",
)


def load() -> Corpus:
    url = os.environ.get("S2S_MULTI30K_URL", URL)
    if not url.startswith(("http://", "https://")):
        raise InputError(f"S2S_MULTI30K_URL must begin with http:// or https://, unlike {url}")
    folder = Path(os.environ.get("S2S_CACHE_DIR") or pooch.os_cache("s2s-export")) / "multi30k"
    pooch.get_logger().setLevel(logging.getLogger(__name__).getEffectiveLevel())  # it prints by itself
    cache = pooch.create(path=folder, base_url=url, registry=SHA256)

    def fetch(name: str) -> Path:
        try:
            return Path(cache.fetch(name))
        except ValueError as error:
            raise InputError(f"{name} from {url} does not match its checksum, and was not kept") from error
        except OSError as error:
            raise InputError(
                f"cannot download {name} from {url} ({type(error).__name__}): "
                f"set S2S_MULTI30K_URL to a mirror, or put the file in {folder}"
            ) from error

    def part(stem: str) -> list[Pair]:
        return PairFiles(fetch(f"{stem}.de.gz"), fetch(f"{stem}.en.gz")).read()

    return Corpus(part("train"), part("val"), part("test_2016_flickr"), PROVENANCE, language="de")
