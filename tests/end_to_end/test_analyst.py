"""`@builtin/analyst`, in the real sandbox."""

import io
import re
import sys
from importlib.util import find_spec

import pytest
from PIL import Image

from kt_engine.errors import ConfigError
from tests.emulators.embeddings import require
from tests.emulators.models import calls, says
from tests.emulators.platform import File
from tests.end_to_end.helpers import sandboxed
from tests.waiting import until
from tests.world import heard, results

ANALYST = {"worker": "@builtin/analyst"}
SALES = b"month,euros\nJan,10\nFeb,25\nJan,5\n"
CODE = """
import socket
import matplotlib.pyplot as plt, pandas as pd
totals = pd.read_csv({path!r}).groupby("month").euros.sum()
totals.plot.bar(color="red")
plt.savefig("sales.png")
print(totals.to_dict(), socket.if_nameindex())
"""


@sandboxed
@pytest.mark.slow
async def test_an_attached_table_comes_back_as_a_chart(world, chat, model):
    require(find_spec("pandas") and find_spec("matplotlib"), "the `analysis` extra")

    def analyse(request):
        path = re.search(r"[\w./-]*/[\w.-]*sales\.csv", heard(request))[0]
        steps = calls("python", code=CODE.format(path=path)), calls("send_file", path="sales.png")
        return [*steps, says("February is ahead.")][len(results(request))]

    await world.start(creatures=ANALYST, sandbox="required")
    model.respond, dm = analyse, chat.dm(world.ben)
    await chat.say(world.ben, dm, "Chart this", files=[File("sales.csv", "text/csv", SALES)])
    await until(lambda: "February is ahead." in chat.texts(dm), timeout=100)
    assert results(model.requests[-1])[0].strip() == "{'Feb': 25, 'Jan': 15} [(1, 'lo')]"
    [chart] = [file for post in chat.seen(dm) for file in post.files]
    picture = Image.open(io.BytesIO(chart.data)).convert("RGB")
    pixels = {colour: count for count, colour in picture.getcolors(2**16)}
    assert pixels[255, 0, 0] > 10_000  # These are the bars.


async def test_without_the_extra_the_error_names_it(world, monkeypatch):
    monkeypatch.setitem(sys.modules, "pandas", None)
    with pytest.raises(ConfigError, match=r"cannot import pandas.*its `analysis` extra"):
        await world.start(creatures=ANALYST)
