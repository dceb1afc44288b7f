"""Read the metadata of a GGUF file on the Hub, and none of its weights."""

from __future__ import annotations

from contextlib import suppress

from chatfuzz.loading.gguf_header import CutShort, parse_header

_STEP_BYTES = 4 << 20


def fetch_excerpt(repository: str, commit: str, name: str, timeout: float) -> bytes:
    """Raises the Hub client's errors. The download is broken off soon after the metadata ends."""
    import httpx
    from huggingface_hub import get_hf_file_metadata, hf_hub_url
    from huggingface_hub.utils._headers import build_hf_headers

    url = hf_hub_url(repository, name, revision=commit)
    # The Hub's own client says why a file is refused.
    get_hf_file_metadata(url, timeout=timeout)
    label, data = f"{repository}/{name}", b""
    with httpx.stream(
        "GET", url, headers=build_hf_headers(), follow_redirects=True, timeout=timeout
    ) as response:
        for piece in response.raise_for_status().iter_bytes(_STEP_BYTES):
            data += piece
            with suppress(CutShort):
                return parse_header(data, label, whole=False).excerpt
    return parse_header(data, label, whole=False).excerpt
