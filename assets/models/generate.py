"""Writes catalogue.jsonl and LICENSE, beside this script, from the model list that LiteLLM ships.

    pip download --no-deps litellm
    python3 assets/models/generate.py litellm-VERSION-TAGS.whl

The wheel is only read as an archive. None of its code is run.
"""

import argparse
import datetime
import json
import re
import zipfile
from pathlib import Path
from typing import Any

Entry = dict[str, Any]

MODEL_LIST = "litellm/model_prices_and_context_window_backup.json"
# LiteLLM's name for each provider, and ours.
PROVIDERS = {
    "anthropic": "anthropic",
    "azure": "azure",
    "bedrock_mantle": "bedrock",
    "dashscope": "qwen",
    "deepseek": "deepseek",
    "fireworks_ai": "fireworks",
    "gemini": "gemini",
    "groq": "groq",
    "mistral": "mistral",
    "moonshot": "moonshot",
    "openai": "openai",
    "openrouter": "openrouter",
    "together_ai": "together",
    "vertex_ai-anthropic_models": "vertex-anthropic",
    "vertex_ai-language-models": "vertex",
    "xai": "xai",
    "zai": "zai",
}
# The list also has names that only LiteLLM's router understands, and models that need another protocol.
NAMES = {"azure": r"[^/]+$", "bedrock_mantle": r"anthropic\.", "fireworks_ai": r"accounts/"}
PRICES = {
    "input": "input_cost_per_token",
    "output": "output_cost_per_token",
    "cached": "cache_read_input_token_cost",
    "cache_write": "cache_creation_input_token_cost",
}
GOOGLE = ("gemini", "vertex_ai-language-models")
EFFORTS = ["none", "minimal", "low", "medium", "high", "xhigh", "max"]
NOT_FOR_AGENTS = re.compile(r"^ft:|audio|realtime|search|robotics|tts|voxtral|computer-use")
# A retired model stays for this long, so that `check` can say what became of it.
RETIRED_FOR = datetime.timedelta(days=200)


def price(entry: Entry, suffix: str = "") -> Entry:
    """The prices whose keys end in `suffix`, for a million tokens."""
    return {ours: round(entry[key + suffix] * 1e6, 6) for ours, key in PRICES.items() if key + suffix in entry}


def price_tiers(entry: Entry) -> list[tuple[int, Entry]]:
    """Each price, with the number of input tokens above which it applies."""
    tiers = [(int(tier["range"][0]), price(tier)) for tier in entry.get("tiered_pricing", [])]
    if not tiers:
        tiers = [(0, price(entry))]
        for key in entry:
            if found := re.fullmatch(r"input_cost_per_token(_above_(\d+)k_tokens)", key):
                tiers.append((int(found[2]) * 1000, price(entry) | price(entry, found[1])))
    if not all("input" in tier and "output" in tier for _, tier in tiers):
        return []
    return sorted(tiers, key=lambda tier: tier[0])


def sampling(entry: Entry) -> str | None:
    """When the model refuses `temperature` and `top_p`."""
    # Gemini's models accept them, and ignore them.
    if entry.get("supports_sampling_params") is False and entry["litellm_provider"] not in GOOGLE:
        return "always"
    if entry["litellm_provider"] in ("openai", "azure") and "supports_none_reasoning_effort" in entry:
        if not entry["supports_none_reasoning_effort"]:
            return "always"
        return "if-asked-to-reason" if entry.get("default_reasoning_effort") == "none" else "unless-effort-is-none"
    return None


def refused_efforts(entry: Entry) -> list[str]:
    """Only what the list states. It says nothing about most efforts of most models."""
    if levels := entry.get("reasoning_effort_levels"):
        return [effort for effort in EFFORTS if effort not in levels and effort != "none"]
    if entry["litellm_provider"] in ("openai", "azure") and not entry.get("supports_reasoning"):
        return EFFORTS
    return [effort for effort in EFFORTS if entry.get(f"supports_{effort}_reasoning_effort") is False]


def row(model: str, entry: Entry) -> Entry:
    fields = {
        "model": model,
        "window": int(entry["max_input_tokens"]),
        "max_output": int(entry.get("max_output_tokens", 0)),
        "images": entry.get("supports_vision"),
        "prices": price_tiers(entry),
        "refuses_sampling": sampling(entry),
        "refused_efforts": refused_efforts(entry),
        "retires": entry.get("deprecation_date"),
    }
    return {key: value for key, value in fields.items() if value}


def rows(models: dict[str, Entry], today: datetime.date) -> list[Entry]:
    found = {}
    for key, entry in sorted(models.items()):
        provider = entry.get("litellm_provider")
        if provider not in PROVIDERS or entry.get("mode") not in ("chat", "responses"):
            continue
        name = key.removeprefix(f"{provider}/").removeprefix("vertex_ai/")
        if NOT_FOR_AGENTS.search(name) or not (
            entry.get("supports_function_calling") and entry.get("max_input_tokens")
        ):
            continue
        if not re.match(NAMES.get(provider, ""), name):
            continue
        if entry.get("deprecation_date", "9999") >= (today - RETIRED_FOR).isoformat():
            model = f"{PROVIDERS[provider]}/{name}"
            found[model] = row(model, entry)
    return [found[model] for model in sorted(found)]


def main() -> None:
    parser = argparse.ArgumentParser(description="Writes the model catalogue.")
    parser.add_argument("wheel", type=Path, help="a wheel of the PyPI package litellm")
    wheel: Path = parser.parse_args().wheel
    version, today, folder = wheel.name.split("-")[1], datetime.date.today(), Path(__file__).parent
    with zipfile.ZipFile(wheel) as archive:
        models = json.loads(archive.read(MODEL_LIST))
        licence = archive.read(f"litellm-{version}.dist-info/licenses/LICENSE").decode()
    lines = [{"source": f"LiteLLM {version}", "date": today.isoformat()}, *rows(models, today)]
    (folder / "catalogue.jsonl").write_text("".join(json.dumps(line, separators=(",", ":")) + "\n" for line in lines))
    credit = f"catalogue.jsonl is made from the model list of LiteLLM {version}, under this licence.\n\n"
    (folder / "LICENSE").write_text(credit + licence[licence.index("MIT License") :])
    print(f"Wrote {len(lines) - 1} models.")


if __name__ == "__main__":
    main()
