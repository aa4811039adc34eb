"""The data settings, apart from any file."""

import subprocess
import sys

import pytest
from pydantic import ValidationError

from fspipe.io.settings import DataSettings

pytestmark = pytest.mark.filterwarnings("error")


def test_a_codec_that_is_not_for_text_is_no_encoding():
    with pytest.raises(ValidationError, match="should be an encoding"):
        DataSettings(encoding="base64")


@pytest.mark.parametrize(
    "settings",
    [
        {"taget": "y"},
        {"sep": "::"},
        {"encoding": "ansi7"},
        {"header": 0},
        {"date_format": "dd/mm/yyyy"},
        {"date_format": "%Q"},
        {"name": "wine", "path": "t"},
    ],
)
def test_bad_settings(settings):
    with pytest.raises(ValidationError):
        DataSettings(**settings)


def test_settings_import_no_numerical_library():
    code = "import sys, fspipe.io.settings; sys.exit('numpy' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0
