"""The methods that read: history, people and the app's own standing."""

from decimal import Decimal

from kt_adapters import Place
from tests.emulators.slack import rules
from tests.emulators.slack.rules import require
from tests.emulators.slack.workspace import BOT, BOT_USER, TEAM

_TYPES = {"C": "public_channel", "G": "private_channel", "D": "im"}
_TRUE = ("1", "true", True)


def _about(chat):
    if chat.id.startswith("D"):
        return {"id": chat.id, "is_im": True} | chat.facts
    about = {"id": chat.id, "name": chat.name, "topic": {"value": chat.topic}, "is_channel": True}
    about |= dict.fromkeys(("is_im", "is_mpim", "is_shared", "is_ext_shared"), False)
    return about | {"is_private": chat.id.startswith("G")} | chat.facts


class ReadMethods:
    """Each is named after its Slack method, and takes the call's arguments."""

    def __init__(self, slack):
        self.slack = slack
        self.workspace = slack.workspace

    def auth_test(self, args):
        return {"user_id": BOT_USER, "bot_id": BOT, "team_id": TEAM, "user": "kt", "team": "Acme"}

    def apps_connections_open(self, args):
        return {"url": self.slack.events.socket_url()}

    def users_info(self, args):
        name = self.workspace.names.get(args.get("user"))
        require(name, "user_not_found")
        profile = {"display_name": "", "real_name": name}
        user = {"id": args["user"], "team_id": TEAM, "real_name": name, "profile": profile}
        user["is_restricted"] = args["user"] in self.workspace.guests
        return {"user": user | {"is_bot": args["user"] in self.workspace.bot_users}}

    def users_list(self, args):
        users = [self.users_info({"user": user})["user"] for user in self.workspace.names]
        return self._page("members", users, args)

    def files_info(self, args):
        require(args.get("file") in self.workspace.files, "file_not_found")
        return {"file": self.workspace.describe_file(args["file"])}

    def usergroups_users_list(self, args):
        require(args.get("usergroup") in self.workspace.groups, "no_such_subteam")
        return {"users": sorted(self.workspace.groups[args["usergroup"]])}

    def users_conversations(self, args):
        types = args.get("types", "public_channel").split(",")
        for kind in types:
            self.slack.require_scope(rules.LISTING[kind])
        chats = [c for c in self.workspace.chats.values() if _TYPES[c.id[0]] in types]
        return self._page("channels", [_about(c) for c in chats if not c.error], args)

    def conversations_open(self, args):
        require(args.get("users") in self.slack.users, "user_not_found")
        return {"channel": {"id": self.slack.dm(args["users"]).chat}}

    def conversations_info(self, args):
        chat = self._listable(args)
        about = _about(chat)
        if args.get("include_num_members") in _TRUE:
            about["num_members"] = len(chat.members)
        return {"channel": about}

    def conversations_members(self, args):
        return self._page("members", sorted(self._listable(args).members), args)

    def conversations_history(self, args):
        messages = self._since(Place(self._readable(args).id), args)
        if "oldest" in args and "latest" not in args:  # The pages then begin at `oldest`.
            page = self._page("messages", messages, args)
            return page | {"messages": page["messages"][::-1]}
        return self._page("messages", messages[::-1], args)

    def conversations_replies(self, args):
        chat = self._readable(args)
        require(args.get("ts") in chat.messages, "thread_not_found")
        root = self.workspace.view(chat.messages[args["ts"]])
        return self._page("messages", [root, *self._since(Place(chat.id, args["ts"]), args)], args)

    def _listable(self, args):
        chat = self.workspace.chat(args.get("channel"))
        self.slack.require_scope(rules.LISTING[_TYPES[chat.id[0]]])
        return chat

    def _readable(self, args):
        chat = self.workspace.chat(args.get("channel"))
        self.slack.require_scope(rules.HISTORY[chat.id[0]])
        return chat

    def _since(self, place, args):
        oldest = Decimal(args.get("oldest", 0))
        require(oldest >= 0 and oldest.as_tuple().exponent >= -6, "invalid_ts_oldest")
        latest = Decimal(args.get("latest", "Infinity"))
        with_metadata = args.get("include_all_metadata") in _TRUE
        ends = (oldest, latest) if args.get("inclusive") in _TRUE else ()
        times = ((Decimal(m.ts), m) for m in self.workspace.within(place))
        messages = [m for at, m in times if oldest < at < latest or at in ends]
        return [self.workspace.view(message, with_metadata) for message in messages]

    def _page(self, field, items, args):
        require(0 < int(args.get("limit", 100)) < 1000, "invalid_limit")
        start = int(args.get("cursor") or 0)
        end = start + min(int(args.get("limit", 100)), self.slack.page_size)
        cursor = str(end) if end < len(items) else ""
        return {field: items[start:end], "response_metadata": {"next_cursor": cursor}}
