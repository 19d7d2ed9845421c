"""Which of a message's fields are its content. Any field that is not named here counts as such."""

from typing import Any

Json = dict[str, Any]

ABOUT_THE_MESSAGE = frozenset(
    {
        *("message_id", "date", "edit_date", "chat", "media_group_id", "origin", "forward_origin"),
        *("message_thread_id", "is_topic_message", "direct_messages_topic"),
        *("from", "sender_chat", "sender_tag", "sender_boost_count", "author_signature"),
        *("via_bot", "sender_business_bot", "business_connection_id"),
        *("guest_query_id", "guest_bot_caller_user", "guest_bot_caller_chat"),
        *("reply_to_message", "external_reply", "quote"),
        *("entities", "caption_entities", "link_preview_options", "effect_id"),
        *("is_automatic_forward", "is_from_offline", "is_paid_post", "paid_star_count"),
        *("has_protected_content", "has_media_spoiler", "show_caption_above_media"),
        # The Bot API no longer documents these, but its server may still send them.
        *("forward_from", "forward_from_chat", "forward_from_message_id", "forward_date"),
        *("forward_signature", "forward_sender_name"),
    }
)
ABOUT_THE_CHAT = frozenset(
    {
        *("new_chat_members", "left_chat_member", "chat_owner_left", "chat_owner_changed"),
        *("new_chat_title", "new_chat_photo", "delete_chat_photo", "chat_background_set"),
        *("group_chat_created", "supergroup_chat_created", "channel_chat_created"),
        *("migrate_to_chat_id", "migrate_from_chat_id", "message_auto_delete_timer_changed"),
        *("pinned_message", "boost_added", "connected_website", "write_access_allowed"),
        *("direct_message_price_changed", "paid_message_price_changed"),
        *("forum_topic_created", "forum_topic_edited", "forum_topic_closed"),
        *("forum_topic_reopened", "general_forum_topic_hidden", "general_forum_topic_unhidden"),
        *("video_chat_scheduled", "video_chat_started", "video_chat_ended"),
        "video_chat_participants_invited",
        # The same holds for these.
        *("new_chat_member", "new_chat_participant", "left_chat_participant"),
        *("voice_chat_scheduled", "voice_chat_started", "voice_chat_ended"),
        "voice_chat_participants_invited",
    }
)
"""Telegram writes these itself when a chat changes. Nobody expects an answer."""

FILE_TYPES = {
    "photo": "image/jpeg",
    "document": "application/octet-stream",
    "animation": "video/mp4",
    "voice": "audio/ogg",
    "voice_note": "audio/ogg",
    "audio": "audio/mpeg",
    "video": "video/mp4",
    "video_note": "video/mp4",
}
"""The fields that hold a file, each with the type to assume if Telegram gives none."""

FILE_DETAILS = frozenset(
    {"file_id", "file_unique_id", "file_size", "width", "height", "thumbnail", "thumb"}
)
"""A note leaves these out, since they tell a model nothing."""
