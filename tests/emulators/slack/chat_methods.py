"""The methods that write: posts, edits, streams, reactions and uploads."""

import mimetypes
import re

from kt_adapters import Place
from tests.emulators.platform import File, Posted
from tests.emulators.slack import rules
from tests.emulators.slack.rules import require, units
from tests.emulators.slack.workspace import APP, BOT, BOT_USER, TEAM


class ChatMethods:
    """Each is named after its Slack method, and takes the call's arguments."""

    def __init__(self, slack):
        self.slack = slack
        self.workspace = slack.workspace
        self.uploading = {}
        """A file's id, to the length that was announced for it."""

    def chat_postMessage(self, args):
        place = self._place(args.get("channel"), args.get("thread_ts"))
        content = self._content(args)
        return self._show(self._create(place), content, args)

    def chat_update(self, args):
        message = self._own(args)
        require(not message.post.streaming, "streaming_state_conflict")
        return self._show(message, self._content(args), args)

    def chat_delete(self, args):
        message = self._own(args, "cant_delete_message")
        del self.workspace.chats[message.place.chat].messages[message.ts]
        message.post.deleted = True
        return {"ts": message.ts}

    def chat_startStream(self, args):
        require(self.slack.streams, "not_allowed")
        require(args.get("thread_ts"), "invalid_arguments")
        place = self._place(args.get("channel"), args["thread_ts"])
        if not place.chat.startswith("D"):
            require(args.get("recipient_team_id") == TEAM, "missing_recipient_team_id")
            require(args.get("recipient_user_id") in self.slack.users, "missing_recipient_user_id")
        mode, text = _streamed(args)
        message = self._create(place)
        message.stream_mode, message.post.streaming = mode, True
        return self._show(message, _markdown(text), {})

    def chat_appendStream(self, args):
        message, text = self._grown(args)
        require(text != message.post.text, "no_text")
        return self._show(message, _markdown(text), {})

    def chat_stopStream(self, args):
        message, text = self._grown(args)
        rules.check_blocks(args.get("blocks", []))
        content = _markdown(text)
        content["blocks"] += args.get("blocks", [])
        message.post.streaming = False
        return self._show(message, content | self._metadata(args), {})

    def assistant_threads_setStatus(self, args):
        require("status" in args and args.get("thread_ts"), "invalid_arguments")
        place = self._place(args.get("channel_id"), args["thread_ts"])
        self.slack.statuses[place] = args["status"]
        return {}

    def reactions_add(self, args):
        ts = args.get("timestamp")
        require(ts in self.workspace.chat(args.get("channel")).messages, "message_not_found")
        require(args.get("name") in rules.EMOJI, "invalid_name")
        reaction = (ts, rules.EMOJI[args["name"]])
        require(reaction not in self.slack.reactions, "already_reacted")
        self.slack.reactions.append(reaction)
        self.slack.echo_reaction(ts, args["name"])
        return {}

    def files_getUploadURLExternal(self, args):
        require(args.get("filename") and int(args.get("length", 0)), "invalid_arguments")
        mime = mimetypes.guess_type(args["filename"])[0] or "application/octet-stream"
        file_id = self.workspace.add_file(File(args["filename"], mime, b""))
        self.uploading[file_id] = int(args["length"])
        return {"file_id": file_id, "upload_url": f"{self.slack.url}/upload/{file_id}"}

    def files_completeUploadExternal(self, args):
        place = self._place(args.get("channel_id"), args.get("thread_ts"))
        ids = [file["id"] for file in args["files"]]
        for file_id in ids:
            length = self.uploading.pop(file_id, None)
            require(length and length == len(self.workspace.files[file_id].data), "file_not_found")
        message = self._create(place)
        message.post.id = ids[0]  # the answer names no message
        message.post.files = [self.workspace.files[file_id] for file_id in ids]
        files = [self.workspace.describe_file(file_id) for file_id in ids]
        content = {"text": args.get("initial_comment", ""), "blocks": [], "files": files}
        self._show(message, content | {"subtype": "file_share"}, {})
        return {"files": [{"id": file_id} for file_id in ids]}

    def _place(self, channel, thread):
        messages = self.workspace.chat(channel).messages
        if thread:
            require(thread in messages and not messages[thread].place.thread, "invalid_thread_ts")
        return Place(channel, thread)

    def _own(self, args, otherwise="cant_update_message"):
        message = self.workspace.chat(args.get("channel")).messages.get(args.get("ts"))
        require(message, "message_not_found")
        require(message.post, otherwise)
        return message

    def _grown(self, args):
        message = self._own(args, "message_not_owned_by_app")
        require(message.post.streaming, "message_not_in_streaming_state")
        mode, text = _streamed(args)
        require(not text or mode == message.stream_mode, "streaming_mode_mismatch")
        return message, message.post.text + text

    def _content(self, args):
        text, blocks = args.get("text", ""), args.get("blocks", [])
        require(text.strip() or blocks, "no_text")
        # Slack would cut or split a long post, which is no better than this.
        require(units(text) <= rules.TEXT, "msg_too_long")
        rules.check_blocks(blocks)
        return {"text": text, "blocks": blocks} | self._metadata(args)

    def _metadata(self, args):
        if "metadata" not in args:
            return {}
        if kept := rules.kept_metadata(args["metadata"]):
            return {"metadata": kept}
        self.slack.violations.append(f"metadata was dropped: {args['metadata']}")
        return {}

    def _create(self, place):
        message = self.workspace.add(place, {"user": BOT_USER, "bot_id": BOT, "app_id": APP})
        message.post = Posted(message.ts, place, "")
        self.slack.posted.append(message.post)
        self.slack.statuses.pop(place, None)
        return message

    def _show(self, message, content, args):
        message.body |= content
        post, blocks = message.post, content["blocks"]
        texts = [b["text"] for b in blocks if b["type"] == "markdown"]
        texts += [b["text"]["text"] for b in blocks if b["type"] == "section"]
        post.text = "".join(texts) if blocks else content["text"]
        is_new = not post.versions
        if is_new or post.versions[-1] != post.text:
            post.versions.append(post.text)
        buttons = [button for block in blocks for button in block.get("elements", ())]
        post.buttons = {button["text"]["text"]: button["value"] for button in buttons}
        live = [b for b in blocks if b["type"] == "markdown" or _is_mrkdwn(b)]
        post.pinged |= rules.pings(content["text"]) | rules.pings(str(live))
        if args.get("link_names") or args.get("parse") == "full":
            post.pinged |= rules.pings(re.sub(r"@(\w+)", r"<!\1>", content["text"]))
        self.slack.echo(message, is_new)
        return {"channel": message.place.chat, "ts": message.ts, "message": message.body}


def _streamed(args):
    require(not ("chunks" in args and "markdown_text" in args), "invalid_arguments")
    text = args.get("markdown_text") or "".join(chunk["text"] for chunk in args.get("chunks", ()))
    require(units(text) <= rules.MARKDOWN, "msg_too_long")
    return "chunks" if "chunks" in args else "text", text


def _markdown(text):
    return {"text": text, "blocks": [{"type": "markdown", "text": text}]}


def _is_mrkdwn(block):
    return block["type"] == "section" and block["text"]["type"] == "mrkdwn"
