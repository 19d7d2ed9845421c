import json

from tests.emulators.media import MediaApi
from tests.end_to_end.process import write_config


async def test_each_service_is_tried_and_nothing_is_drawn(kt, tmp_path):
    async def findings(**sections):
        write_config(tmp_path, **sections)
        found = json.loads((await kt("doctor", "--json")).stdout)["findings"]
        ours = [each for each in found if each["subject"] in sections]
        return [f"{each['subject']} {each['level']} {each['fix']}".strip() for each in ours]

    async with MediaApi() as media:
        right = dict.fromkeys(("transcription", "speech", "images"), media.config())
        assert await findings(**right) == ["transcription ok", "speech ok", "images ok"]
        assert not media.drawn
        wrong = {
            "speech": media.config(api_key="wrong-key"),
            "images": media.config(base_url=media.url),
        }
        assert await findings(**wrong) == [
            "speech fault Check its `api_key`",
            "speech warning Set `transcription` too",
            "images fault Check its `base_url` and `model`",
        ]
