"""In Chromium, one gesture is one action, and the page says what it did."""

import pytest

from kt_engine.session.parties import Audience
from kt_gateway.members import admin_password
from kt_gateway.members.audit import AuditLog
from kt_gateway.members.roster import Roster
from kt_gateway.members.sign_ins import SignIns
from tests.emulators.models import calls, says
from tests.end_to_end.browser import Chat, expect
from tests.end_to_end.test_studio import behind_prefix
from tests.visitors import PASSWORD, visiting

pytestmark = pytest.mark.browser


@pytest.fixture
async def site(world):
    async with visiting(world) as site:
        yield site


class Tab:
    """Its clock stands still, so that two clicks are one gesture however slow the machine is."""

    def __init__(self, page):
        self.page, self.questions, self.posts, self.agrees = page, [], [], True
        page.on("dialog", self._answer)
        page.on("request", lambda sent: sent.method == "POST" and self.posts.append(sent.url))

    @classmethod
    async def at(cls, browser, url):
        await browser.clock.set_fixed_time(1_800_000_000)
        tab = cls(await browser.new_page())
        await tab.page.goto(url)
        return tab

    async def _answer(self, dialog):
        self.questions.append(dialog.message)
        await (dialog.accept() if self.agrees else dialog.dismiss())

    def button(self, name):
        return self.page.get_by_role("button", name=name).first

    async def press(self, name):
        await self.button(name).press("Enter")

    async def sees(self, text):
        await self.page.get_by_text(text).first.wait_for()

    async def click_twice(self, name, between):
        """Slowly: the page has changed before the second click, which the browser counts anew."""
        await self.button(name).click()
        await between()
        await self.page.mouse.down()
        await self.page.mouse.up()

    async def secret(self):
        return await self.page.locator(".secret:not(:empty)").inner_text()


async def test_the_operator_invites_removes_withdraws_and_erases_one_at_a_time(site, browser):
    await site.start()
    world, roster = site.world, Roster(site.world.store)
    await (await site.member("ana")).send("marzipan")
    ben = await site.member("ben")
    audience = Audience("person", (await roster.member("ana")).person)
    (files := world.gateway.services.folder.workspace(audience)).mkdir(parents=True, exist_ok=True)
    tab = await Tab.at(browser, site.url + site.link)
    page = tab.page
    await page.goto(f"{site.url}/members")

    tab.agrees = False
    await tab.button("Remove").focus()
    for _ in range(3):  # The key is held down.
        await page.keyboard.down("Enter")
    await page.keyboard.up("Enter")
    tab.agrees = True
    await tab.click_twice("Remove", expect(tab.button("Remove ana")).to_be_hidden)
    await page.reload()
    assert [member.name for member in await roster.members()] == ["ben"]
    assert [question[:11] for question in tab.questions] == ["Remove ana?"] * 2

    await page.get_by_label("Name").fill("ben")
    await page.get_by_label("They have joined before").check()
    await tab.press("Make a link")
    code = (await tab.secret()).partition("=")[2]
    await page.reload()
    assert await roster.invited(code) == "ben"
    await tab.press("Withdraw")
    await tab.sees("The link for ben no longer works")
    assert (await roster.invited(code), (await ben.get("/chat")).status) == (None, 200)

    await tab.press("Erase ana")
    await tab.sees("files of ana are erased")
    assert tab.questions[-1].startswith("Erase ana?")
    assert not files.exists() and not await world.store.sessions.any_of(audience)
    await expect(tab.button("Erase ana")).to_be_hidden()


async def test_a_member_joins_and_manages_their_account_one_action_at_a_time(
    site, browser, expected_errors
):
    await site.start()
    sign_ins = SignIns(site.world.store)
    tab = await Tab.at(browser, site.url + await Roster(site.world.store).invite("ana"))
    page = tab.page
    await page.get_by_label("Password").fill(PASSWORD)
    # The second Enter comes while the first is on its way.
    twice = "it => { it.form.requestSubmit(); setTimeout(() => it.form.requestSubmit(), 10) }"
    await tab.button("Join").evaluate(twice)
    await tab.sees("Connected")

    await page.goto(f"{site.url}/account")
    for label in ("Editor", "Script"):
        await page.get_by_label("What it is for").fill(label)
        await tab.press("Make a token")
        await tab.button(f"Revoke {label}").wait_for()
    assert (await site.script(await tab.secret()).get("/api/sessions")).status == 200
    await page.reload()
    assert len(await sign_ins.of("ana", "token")) == 2

    async def on_another_page():
        await tab.sees("“Script” is revoked")
        await page.reload()

    await tab.click_twice("Revoke", on_another_page)
    await page.reload()
    assert [token.label for token in await sign_ins.of("ana", "token")] == ["Editor"]
    assert [question[:16] for question in tab.questions] == ["Revoke “Script”?"]

    await page.get_by_label("Current password").fill(PASSWORD)
    await page.get_by_label("New password").fill("another password")
    await tab.button("Change password").dblclick(delay=10)
    await tab.sees("Your password is changed")
    assert tab.posts.count(f"{site.url}/account/password") == 1

    expected_errors += ["404", "401", "429"]
    assert (await page.goto(f"{site.url}/no/such/page")).status == 404
    await tab.sees("There is no such page")

    await page.goto(f"{site.url}/account")
    await tab.press("Sign out")
    for _ in range(11):
        refused = await site.stranger().post("/login", name="ben", password="wrong")
    assert refused.status == 429
    await page.get_by_label("Name").fill("ana")
    await page.get_by_label("Password").fill("another password")
    await tab.press("Sign in")
    await tab.sees("Connected")


async def test_merge_is_one_action_and_the_audit_log_tells_verdicts_apart(site, browser, model):
    await site.start(creatures=site.world.creature(require_approval="whoami"))
    tab = await Tab.at(browser, site.url + site.link)
    page, chat = tab.page, Chat(tab.page)
    await tab.sees("Connected")
    await chat.say("/btw tea")
    await (side := Chat(page, "complementary")).shows("re tea")
    await tab.click_twice("Merge", lambda: side.sees("/merge"))
    await side.say("coffee")
    await side.sees("re coffee")
    await expect(side.pane.get_by_text("/merge")).to_have_count(1)

    ana = await (await site.member("ana")).chat()
    await page.goto(f"{site.url}/approvals")
    for verdict in ("Deny", "Always allow"):
        model.script(calls("whoami"), says("Decided"))
        await ana.say("Who am I")
        await tab.press(verdict)
        await ana.hears("Decided")
        await tab.sees("Nothing is waiting")
    await page.goto(f"{site.url}/members")
    await tab.sees("denied: whoami for web:ana")
    await tab.sees("always allowed: whoami for web:ana")

    model.script(calls("whoami"), says("Decided"))
    await page.goto(f"{site.url}/chat")
    await chat.say("And I")
    await page.get_by_role("button", name="Allow once", disabled=False).click()
    await tab.sees("Decided")
    [record] = await AuditLog(site.world.store).latest(1)
    assert (record.who, record.outcome) == ("operator", "allowed once: whoami for web:operator")


async def test_pairing_claims_nothing_that_the_config_overrules(
    site, browser, chat, expected_errors
):
    world = site.world
    await site.start(account={"allow": []})
    for user in (world.ben, world.cleo):
        await world.dm(user, "Hello")
    people = world.gateway.services.people
    codes = {pairing.user: pairing.code for pairing in await people.pairings()}
    await site.script().post(f"/pairings/{codes[world.cleo]}/approve")
    await site.start(account={"allow": [world.cleo], "block": [world.ben]})
    tab = await Tab.at(browser, site.url + site.link)
    await tab.page.goto(f"{site.url}/approvals")

    expected_errors.append("409")
    await tab.press("Let them in")
    await tab.sees(f"is under platforms.{chat.type}.block")
    assert "block" in await world.dm(world.owner, f"/pair {codes[world.ben]}")
    assert not await world.gateway.services.people.is_paired(chat.type, world.ben)
    await tab.press("Revoke")
    await tab.sees("can still talk")
    assert world.cleo in tab.questions[0]


async def test_links_unlocking_and_the_cookie_keep_to_a_path_prefix(site, browser):
    await site.start()
    await admin_password.change(site.world.store.database, PASSWORD)
    await browser.route_web_socket("**/chat/socket*", lambda _: None)  # The proxy carries none.
    async with behind_prefix(site.url) as public:
        # The browser also has a cookie from the gateway's own port, which must not hide the next.
        tab = await Tab.at(browser, site.url + site.link)
        page = tab.page
        await page.goto(f"{public}/account")
        await tab.press("Sign out")
        await page.goto(public + site.link)
        assert "/kt" in [cookie["path"] for cookie in await browser.cookies()]
        await page.goto(f"{public}/approvals?limit=5")
        await page.get_by_role("link", name="Unlock").click()
        await page.get_by_label("Admin password").fill(PASSWORD)
        await tab.press("Unlock")
        await page.wait_for_url(f"{public}/approvals?limit=5")

        await page.goto(f"{public}/members")
        await page.get_by_label("Name").fill("ana")
        await tab.press("Make a link")
        link = await tab.secret()
        assert link.startswith(f"{public}/join?")
        await page.goto(link)
        await tab.sees("You are invited")
        await page.close()
