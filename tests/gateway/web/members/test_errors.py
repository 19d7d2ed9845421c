import aiohttp

from kt_gateway.members.roster import Roster
from kt_gateway.members.sign_ins import SignIns
from tests.emulators.models import fails


async def test_only_the_operator_reads_what_a_turn_failed_of(world, model):
    model.script(fails(400))
    await world.start(http={"port": 0, "token": (own := "the-operators-token")})
    roster, url = Roster(world.store), world.gateway.url
    await roster.accept((await roster.invite("ana")).rpartition("=")[2], "a long password")
    hers = await SignIns(world.store).add_token("ana", "script")
    async with aiohttp.ClientSession() as http:

        def call(method, path, token, **body):
            headers = {"Authorization": f"Bearer {token}"}
            return http.request(method, url + path, headers=headers, json=body or None)

        run = await (
            await call("POST", "/api/creatures/worker/messages?wait=20", hers, text="hi")
        ).json()
        session = f"/sessions/{run['session']}"
        exports = [f"{session}/export?format={kind}" for kind in ("md", "jsonl")]
        for path in (session, *exports, f"/api{session}/log", f"/api/runs/{run['id']}"):
            for token in (own, hers):
                answer = await call("GET", path, token)
                assert answer.ok and ("HTTP 400" in await answer.text()) is (token == own), path
