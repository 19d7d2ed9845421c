"""Fields that Discord's spec requires, and that no test varies."""


def _null(*names):
    return dict.fromkeys(names)


USER = _null("avatar", "primary_guild") | {"discriminator": "0", "public_flags": 0, "flags": 0}
OWN_USER = {"mfa_enabled": False, "locale": "en-US"}
MEMBER = _null("avatar", "banner", "communication_disabled_until", "nick", "premium_since") | {
    "flags": 0,
    "pending": False,
    "mute": False,
    "deaf": False,
}
ROLE = _null("icon", "unicode_emoji") | {
    "color": 0,
    "colors": {"primary_color": 0, "secondary_color": None, "tertiary_color": None},
    "hoist": False,
    "managed": False,
    "mentionable": False,
    "flags": 0,
}
APPLICATION = _null("icon", "type", "role_connections_verification_url", "team") | {
    "description": "",
    "verify_key": "0" * 64,
    "redirect_uris": [],
    "bot_require_code_grant": False,
    "approximate_guild_count": 1,
    "approximate_user_install_count": 0,
    "approximate_user_authorization_count": 0,
    "explicit_content_filter": 0,
    "eligible_oauth2_scopes": ["bot", "applications.commands"],
}
LISTED_SERVER = _null("icon", "banner") | {"features": []}
SERVER = (
    LISTED_SERVER
    | _null("description", "home_header", "splash", "discovery_splash", "application_id")
    | _null("afk_channel_id", "system_channel_id", "widget_channel_id", "rules_channel_id")
    | _null("safety_alerts_channel_id", "public_updates_channel_id")
    | _null("max_presences", "vanity_url_code", "incidents_data")
    | {
        "region": "deprecated",
        "afk_timeout": 300,
        "system_channel_flags": 0,
        "widget_enabled": False,
        "verification_level": 0,
        "default_message_notifications": 0,
        "mfa_level": 0,
        "explicit_content_filter": 0,
        "max_members": 500_000,
        "max_stage_video_channel_users": 50,
        "max_video_channel_users": 25,
        "premium_tier": 0,
        "premium_subscription_count": 0,
        "premium_progress_bar_enabled": False,
        "preferred_locale": "en-US",
        "nsfw": False,
        "nsfw_level": 0,
        "emojis": [],
        "stickers": [],
    }
)
