"""The report's verdict, as the tags and the description of an MLflow run."""

import re

from fspipe.evaluation.outcome import Outcome
from fspipe.report import wording
from fspipe.runtime.errors import listing

_VERDICTS = {"yes": "passed", "no": "failed", "unknown": "untested"}
# Markdown's and HTML's own characters, and what the UI would turn into a link or an emoji.
_MARKUP = re.compile(r"[\\`*\[\]<>&#|~@$]|(?<![^\W_])_|_(?![^\W_])|:(?=\S)|(?<=www)\.", re.IGNORECASE)
_MOST_NAMES = 30


def describe(result: Outcome) -> dict[str, str]:
    leaks = [finding for finding in result.findings if finding["kind"] == "leak"]
    others = [finding for finding in result.findings if finding["kind"] != "leak"]
    headline = "The score cannot be trusted: the target may leak" if leaks else wording.headline(result)
    paragraphs = [
        *(finding["message"] for finding in leaks),
        wording.score_sentence(result),
        wording.chance_sentence(result),
        wording.stability_sentence(result),
        *(finding["message"] for finding in others),
        f"Selected: {listing(result.selected, _MOST_NAMES)}" if result.selected else None,
    ]
    lines = [f"**{_as_text(headline)}.**", *(_as_text(text) for text in paragraphs if text)]
    tags = {
        "mlflow.note.content": "\n\n".join([*lines, "The report is `report.html`, under Artifacts."]),
        "verdict": "leak" if leaks else _VERDICTS[wording.verdict(result)],
        "findings": ", ".join(sorted({finding["kind"] for finding in result.findings})),
    }
    return {key: value for key, value in tags.items() if value}


def _as_text(text: str) -> str:
    return _MARKUP.sub(lambda match: f"&#{ord(match[0])};", " ".join(text.split()))
